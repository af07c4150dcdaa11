# Expert 1: two CNN channels over spectrogram images, which predict arousal and then the emotion.
# Every top-level entry is a command-line option too, and the comments give the paper's values.
# See docs/experts.md.

# Data. With none named, a synthetic demo corpus is generated.
corpus: null
data_folder: null
manifest: null
protocol: holdout
output_folder: null

# Training
seed: 0
number_of_epochs: 80
patience: 20
select_by: log_loss
calibrate: true
batch_size: 16  # 100
lr: 0.002  # 0.001
loss: cross_entropy  # or squared_error
averaging: 0.98  # 0

# Input
mel_bands: 64  # null, for all 513 bins
piece_seconds: 1.0
piece_hop_seconds: 0.5  # 1.0
image_size: [32, 64]  # time and frequency; [310, 310]

# Model
filters: [16, 16, 24]  # [64, 96, 96]
dense: 64  # 1024
dropout: 0.1  # 0.7
time_flip: 0.1  # 0.5
frequency_flip: 0.0  # 0.5

# Every label must be in one of these two groups.
high_arousal: [angry, happy, excited, fearful, frustrated, surprised]
low_arousal: [neutral, sad, bored, calm, disgust]

channels:
  - !new:ser_plugins.experts.Augmentation
    gain_db: 3
    equalizer_db: 6
    warp: 0.1
  - !new:ser_plugins.experts.Augmentation
    gain_db: 3
    equalizer_db: 6
    warp: 0.1
    stretch: 0.2
    time_flip: !ref <time_flip>
    frequency_flip: !ref <frequency_flip>

model: !name:ser_plugins.experts.DoubleChannelCnn
  conditioner: !new:ser_plugins.audio.conditioning.Conditioner
    segment_seconds: 20
  spectrogram: !new:ser_plugins.experts.ExpertSpectrogram
    mel_bands: !ref <mel_bands>
  pieces: !new:ser_plugins.experts.Pieces
    seconds: !ref <piece_seconds>
    hop_seconds: !ref <piece_hop_seconds>
  objective: !new:ser_plugins.experts.Objective
    kind: !ref <loss>
    label_smoothing: 0.1
  channels: !ref <channels>
  high_arousal: !ref <high_arousal>
  low_arousal: !ref <low_arousal>
  image_size: !ref <image_size>
  filters: !ref <filters>
  pooled_size: [1, 8]
  dense: !ref <dense>
  dropout: !ref <dropout>
  draws: 2
  averaging: !ref <averaging>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.05
  fused: true
