# The three experts, or any runs of this project, combined into one model.
# Every top-level entry is a command-line option too. See docs/ensemble.md.

# Data. With none named, it is that of the first member that is a run, or else a synthetic demo
# corpus. The same goes for --protocol and --folds. Training options, such as --epochs, go to
# the members that have to be trained.
corpus: null
data_folder: null
manifest: null
output_folder: null

# Each member is the output folder of a finished run, or the hparams of a model to train.
members: [expert1_cnn, expert2_gru, expert3_crnn]

# Every rule that suits the members is fitted and scored. `rule` names the one that is saved.
rule: soft
rules:
  weighted_vote: !new:ser_plugins.ensemble.WeightedVote
  first_scheme: !new:ser_plugins.ensemble.FirstScheme
  second_scheme: !new:ser_plugins.ensemble.SecondScheme
  soft: !new:ser_plugins.ensemble.SoftCombination
    penalty: 2.0
    significance: 0.001

trainer: !name:ser_plugins.training.ensemble.EnsembleTrainer
