# Expert 2: the principal components of each second of speech, through a BiGRU and attention.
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
number_of_epochs: 40
patience: 12
select_by: log_loss
calibrate: true
batch_size: 16  # 300
lr: 0.002  # 0.001
loss: cross_entropy  # or squared_error
averaging: 0.98  # 0

# Input
mel_bands: 64  # null, for all 513 bins
piece_seconds: 1.0
piece_hop_seconds: 0.5  # 1.0

# Model
components: 20  # 513
summaries: [mean, deviation, change]  # [mean]
hidden: 64
layers: 3
bidirectional: true
dropout: 0.3  # 0.5
pooling: attention  # or last, or statistics
noise: 0.8  # 0

augmentation: !new:ser_plugins.experts.Augmentation
  gain_db: 2
  equalizer_db: 4
  warp: 0.08

model: !name:ser_plugins.experts.AttentionGru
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
  augmentation: !ref <augmentation>
  components: !ref <components>
  summaries: !ref <summaries>
  noise: !ref <noise>
  hidden: !ref <hidden>
  layers: !ref <layers>
  bidirectional: !ref <bidirectional>
  dropout: !ref <dropout>
  pooling: !ref <pooling>
  averaging: !ref <averaging>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.05
  fused: true
