# Expert 3: a CRNN and 20 openSMILE functionals for each second, through a BLSTM and attention.
# It needs the experts extra, and openSMILE's licence allows research only.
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
batch_size: 16  # 100
lr: 0.003  # 0.001
loss: cross_entropy  # or squared_error
averaging: 0.98  # 0

# Input
mel_bands: 40  # null, for all 513 bins
piece_seconds: 1.0
piece_hop_seconds: 0.5  # 1.0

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
filters: [8, 16, 32]  # [64, 96, 96]
crnn_dense: 64  # 128
crnn_width: 64  # 1024
hidden: 48
layers: 3
dropout: 0.2  # 0.5
pooling: attention  # or last, or statistics
noise: 0.7  # 0
crnn_loss: 0.5  # 0
warm_start_epochs: 0

crnn: !new:ser_plugins.experts.Crnn
  filters: !ref <filters>
  hidden: 32
  dense: !ref <crnn_dense>
  width: !ref <crnn_width>
  dropout: !ref <dropout>

augmentation: !new:ser_plugins.experts.Augmentation
  gain_db: 3
  equalizer_db: 6
  stretch: 0.1
  warp: 0.1

model: !name:ser_plugins.experts.MultiLevelCrnn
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
  crnn: !ref <crnn>
  functionals: !ref <functionals>
  noise: !ref <noise>
  hidden: !ref <hidden>
  layers: !ref <layers>
  dropout: !ref <dropout>
  pooling: !ref <pooling>
  dense: 64
  crnn_loss: !ref <crnn_loss>
  warm_start_epochs: !ref <warm_start_epochs>
  averaging: !ref <averaging>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.05
  fused: true
