# Expert 3 as published: a CRNN and 20 functionals for each second, through a BLSTM and attention.
# It needs the experts extra, and openSMILE's licence allows research only.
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
batch_size: 100
lr: 0.001
loss: cross_entropy  # or squared_error

# Input: pieces of 32 × 513
mel_bands: null
piece_seconds: 1.0
piece_hop_seconds: 1.0

# The paper's table 1, by openSMILE's names. A set with null for its list is taken whole.
functionals:
  eGeMAPSv02:
    - loudness_sma3_amean
    - loudness_sma3_stddevNorm
    - loudness_sma3_meanRisingSlope
    - spectralFlux_sma3_amean
    - mfcc1_sma3_amean
    - mfcc2_sma3_amean
    - alphaRatioUV_sma3nz_amean
    - equivalentSoundLevel_dBp
    - F0semitoneFrom27.5Hz_sma3nz_amean
    - F0semitoneFrom27.5Hz_sma3nz_stddevNorm
    - F0semitoneFrom27.5Hz_sma3nz_percentile20.0
    - F1frequency_sma3nz_amean
    - slopeV0-500_sma3nz_amean
    - shimmerLocaldB_sma3nz_amean
  IS10:
    - logMelFreqBand_sma[1]_amean
    - logMelFreqBand_sma[2]_amean
    - logMelFreqBand_sma[3]_amean
    - logMelFreqBand_sma[4]_amean
    - logMelFreqBand_sma[5]_amean
    - logMelFreqBand_sma[6]_amean

# Model
filters: [64, 96, 96]
crnn_dropout: 0.7  # the share dropped; 0.3 reads the paper's figure as the share kept
hidden: 128  # ours
layers: 3
dropout: 0.5
pooling: attention
warm_start_epochs: 0

crnn: !new:ser_plugins.experts.Crnn  # to 1024 for each piece, and 1044 with the functionals
  filters: !ref <filters>
  hidden: !ref <hidden>
  layers: 3
  dense: 128
  width: 1024
  dropout: !ref <crnn_dropout>
  slopes: false
  group_norm: false

model: !name:ser_plugins.experts.MultiLevelCrnn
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
  crnn: !ref <crnn>
  functionals: !ref <functionals>
  hidden: !ref <hidden>
  layers: !ref <layers>
  dropout: !ref <dropout>
  pooling: !ref <pooling>
  warm_start_epochs: !ref <warm_start_epochs>
  dense: 128  # ours
  crnn_loss: 0.0
  noise: 0.0
  clip_outliers: false
  averaging: 0.0

opt_class: !name:torch.optim.Adam
  lr: !ref <lr>
  fused: true
