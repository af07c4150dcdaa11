# The default model: the cross-fusion paper's three levels, attention and gender task, sharing
# the answer with a closed-form probe on the early layers of a frozen wav2vec2.
# Every top-level entry is a command-line option too. See docs/cross-fusion.md.

# Data. With none named, a synthetic demo corpus is generated.
corpus: null
data_folder: null
manifest: null
protocol: holdout
output_folder: null

# Training
seed: 0
number_of_epochs: 6
min_epochs: 5  # the model always holds a trained fusion
patience: 3
select_by: log_loss
refit: true
views: 2  # the clean clip, plus augmented copies
one_view_per_epoch: true
weight_averaging: 0.98
batch_size: 16
lr: 0.002
encoder_lr: 0.00001  # used with --freeze false

# Each view after the first goes through these steps. speechbrain.augment's classes work here too.
wav_augment:
  - !new:ser_plugins.audio.degradations.Speed {low: 1.04, high: 1.15}
  - !new:ser_plugins.audio.degradations.Reverb {prob: 0.2, seconds_low: 0.15, seconds_high: 0.8}
  - !new:ser_plugins.audio.degradations.Noise {prob: 0.35, snr_low: 5, snr_high: 25}
  - !new:ser_plugins.audio.degradations.Gusts {prob: 0.15, snr_low: 5, snr_high: 20}
  - !new:ser_plugins.audio.degradations.Tones {prob: 0.3, snr_low: 5, snr_high: 20}
  - !new:ser_plugins.audio.degradations.Telephone {prob: 0.3}
  - !new:ser_plugins.audio.degradations.Opus {prob: 0.15, bit_rate_low: 8000, bit_rate_high: 24000}

# Model
encoder: facebook/wav2vec2-base-960h
encoder_layers: 6
frame_layers: [2, 4]
frame_dropout: 0.15
units: true  # also give the probe each feed-forward unit's mean activation
freeze: true
target: [wav2vec2]  # the level whose frames are the attention's queries
alpha: 0.1  # the weight of the gender loss
alpha_mode: fixed
label_smoothing: 0.1
fusion_share: 0.2  # the logits are 0.8 of the probe's and 0.2 of the fusion's

conditioner: !new:ser_plugins.audio.conditioning.Conditioner
  trim_db: 35
  normalize: true
  segment_seconds: 20

levels:
  mfcc: !new:ser_plugins.levels.MfccLevel
    fft_size: 512
    mel_bands: 64
    stack: 4
    hidden: 32
    layers: 1
    dropout: 0.2
    standardize: true
  spectrogram: !new:ser_plugins.levels.SpectrogramCnnLevel
    channels: [8, 16]
  wav2vec2: !new:ser_plugins.levels.EncoderLevel
    encoder: !new:ser_plugins.levels.Wav2Vec2
      source: !ref <encoder>
      layers: !ref <encoder_layers>
    frame_layers: !ref <frame_layers>
    freeze: !ref <freeze>
    units: !ref <units>
    stride: 2
    standardize: true
    dropout: !ref <frame_dropout>

fuser: !new:ser_plugins.fusion.CrossLevelAttention
  target: !ref <target>
  width: 64
  kernel: 1
  heads: 2
  blocks: 1
  pooling: statistics
  shortcut: true

probe: !new:ser_plugins.fusion.RidgeProbe
  penalty: [0.3, 1.0, 3.0, 10.0]  # left-out training speakers choose one

model: !name:ser_plugins.fusion.FusionNetwork
  conditioner: !ref <conditioner>
  levels: !ref <levels>
  fuser: !ref <fuser>
  probe: !ref <probe>
  alpha: !ref <alpha>
  alpha_mode: !ref <alpha_mode>
  fusion_share: !ref <fusion_share>
  random_head: true
  label_smoothing: !ref <label_smoothing>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.05
  fused: true
