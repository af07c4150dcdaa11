# Adapting a model that has no probe: training goes on from its weights.
parent: starter
protocol: kfold
number_of_epochs: 15
patience: 4
select_by: log_loss
calibrate: true
batch_size: 8
lr: 0.0003
encoder_lr: 0.00001

model: !name:ser_plugins.training.adaptation.parent.load_network
  source: !ref <parent>
opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
trainer: !name:ser_plugins.training.adaptation.labelled.AdaptingTrainer
