# Cross-fusion for accuracy: the default model with Whisper large v3 turbo as a fourth level.
# Every top-level entry is a command-line option too. See docs/cross-fusion.md.

# Data. With none named, a synthetic demo corpus is generated.
corpus: null
data_folder: null
manifest: null
protocol: holdout
output_folder: null

# Training
seed: 0
number_of_epochs: 5
min_epochs: 1  # the model always holds a trained fusion
patience: 3
select_by: log_loss
refit: true
views: 1  # each further one costs another pass through the encoders
one_view_per_epoch: true
weight_averaging: 0.98
batch_size: 16
lr: 0.002
encoder_lr: 0.00001  # used with --freeze false

# Model
encoder: facebook/wav2vec2-base-960h
encoder_layers: 6
frame_layers: [3]
second_encoder: openai/whisper-large-v3-turbo
second_encoder_layers: 22  # with more, an export would pass ONNX's limit of 2 GB
second_frame_layers: [20]
padding_keys: true
frame_dropout: 0.15
units: true  # also give the probe each feed-forward unit's mean activation
freeze: true
target: [whisper]  # the level whose frames are the attention's queries
alpha: 0.1  # the weight of the gender loss
alpha_mode: fixed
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
  whisper: !new:ser_plugins.levels.EncoderLevel
    encoder: !new:ser_plugins.levels.Whisper
      source: !ref <second_encoder>
      layers: !ref <second_encoder_layers>
      padding_keys: !ref <padding_keys>
    frame_layers: !ref <second_frame_layers>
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

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.05
  fused: true
