# Expert 2 as published: each second's mean principal components, through a BiGRU and attention.
# Every top-level entry is a command-line option too. "Ours" marks a value that the paper leaves
# open. See docs/experts.md.

# Data. With none named, a synthetic demo corpus is generated.
corpus: null
data_folder: null
manifest: null
protocol: holdout
output_folder: null

# Training
seed: 0
number_of_epochs: 300  # ours, as is the stopping rule
patience: 40
select_by: ua
refit: false
calibrate: false
balance_classes: false
max_grad_norm: 1.0e+30  # no clipping
batch_size: 300
lr: 0.001
loss: cross_entropy  # or squared_error

# Input: pieces of 32 × 513
mel_bands: null
piece_seconds: 1.0
piece_hop_seconds: 1.0

# Model
components: 513
summaries: [mean]
hidden: 128  # ours
layers: 3
bidirectional: true
dropout: 0.5
pooling: attention

model: !name:ser_plugins.experts.AttentionGru
  conditioner: !new:ser_plugins.audio.conditioning.Conditioner
    trim_db: null
    normalize: false
    segment_seconds: 60
  spectrogram: !new:ser_plugins.experts.ExpertSpectrogram
    mel_bands: !ref <mel_bands>
  pieces: !new:ser_plugins.experts.Pieces
    seconds: !ref <piece_seconds>
    hop_seconds: !ref <piece_hop_seconds>
    fixed_grid: true
  objective: !new:ser_plugins.experts.Objective
    kind: !ref <loss>
  augmentation: !new:ser_plugins.experts.Augmentation {}
  components: !ref <components>
  summaries: !ref <summaries>
  hidden: !ref <hidden>
  layers: !ref <layers>
  bidirectional: !ref <bidirectional>
  dropout: !ref <dropout>
  pooling: !ref <pooling>
  noise: 0.0
  clip_outliers: false
  averaging: 0.0

opt_class: !name:torch.optim.Adam
  lr: !ref <lr>
  fused: true
