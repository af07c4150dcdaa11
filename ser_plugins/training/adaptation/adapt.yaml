# Adapting a model that has a probe: ridge regression on what it still gets wrong.
parent: starter
protocol: kfold
penalty: 1.0
trainer: !name:ser_plugins.training.adaptation.labelled.AdaptingTrainer
