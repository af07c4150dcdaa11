# Expert 1 as published: two CNN channels over 310 × 310 images. It wants a GPU.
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
batch_size: 100  # clips, each of which gives one piece
lr: 0.001
loss: cross_entropy  # or squared_error

# Input: pieces of 32 × 513
mel_bands: null
piece_seconds: 1.0
piece_hop_seconds: 1.0
image_size: [310, 310]

# Model
filters: [64, 96, 96]
pooled_size: [1, 8]  # ours
dense: 1024
dropout: 0.7  # the share dropped; 0.3 reads the paper's figure as the share kept

# The paper has angry and happy against neutral and sad. The other labels' places are ours.
high_arousal: [angry, happy, excited, fearful, frustrated, surprised]
low_arousal: [neutral, sad, bored, calm, disgust]

# One channel varies the amplitude, and the other stretches and flips. The amounts are ours.
channels:
  - !new:ser_plugins.experts.Augmentation
    gain_db: 6
  - !new:ser_plugins.experts.Augmentation
    stretch: 0.2
    time_flip: 0.5
    frequency_flip: 0.5

model: !name:ser_plugins.experts.DoubleChannelCnn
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
  channels: !ref <channels>
  high_arousal: !ref <high_arousal>
  low_arousal: !ref <low_arousal>
  image_size: !ref <image_size>
  filters: !ref <filters>
  pooled_size: !ref <pooled_size>
  dense: !ref <dense>
  dropout: !ref <dropout>
  draws: 1
  slopes: false
  group_norm: false
  averaging: 0.0

opt_class: !name:torch.optim.Adam
  lr: !ref <lr>
  fused: true
