# The ensemble as published: the paper's three experts under its three rules. It wants a GPU.
# Its options are those of ensemble.yaml. See docs/ensemble.md.

corpus: null
data_folder: null
manifest: null
output_folder: null

members: [expert1_cnn_paper, expert2_gru_paper, expert3_crnn_paper]

rule: second_scheme  # the paper's final model; all three are scored
rules:
  weighted_vote: !new:ser_plugins.ensemble.WeightedVote
  first_scheme: !new:ser_plugins.ensemble.FirstScheme
  second_scheme: !new:ser_plugins.ensemble.SecondScheme

trainer: !name:ser_plugins.training.ensemble.EnsembleTrainer
