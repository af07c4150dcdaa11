# The co-attention model of Zou et al. (ICASSP 2022), trained as the cross-fusion paper trains
# it for its baseline. It fine-tunes all of wav2vec2, so it wants a GPU.
# Every top-level entry is a command-line option too. See docs/cross-fusion.md.

# Data. With none named, a synthetic demo corpus is generated.
corpus: null
data_folder: null
manifest: null
protocol: holdout
output_folder: null

# Training
seed: 0
number_of_epochs: 100
patience: 15
select_by: ua
refit: false
calibrate: true
balance_classes: false
batch_size: 32
lr: 0.00001
ckpt_interval_minutes: 5  # on a GPU, saving takes longer than a small corpus's epoch

# Model
encoder: facebook/wav2vec2-base-960h
freeze: false
alexnet_weights: imagenet  # or the path of torchvision's file, or none

conditioner: !new:ser_plugins.audio.conditioning.Conditioner
  trim_db: null
  normalize: false
  segment_seconds: 3
  fixed_length: true

levels:
  mfcc: !new:ser_plugins.levels.MfccLevel  # [300, 40] to [300, 512]
    coefficients: 40
    hidden: 256
    layers: 2
    dropout: 0.5
  spectrogram: !new:ser_plugins.levels.AlexNetLevel  # [3, 256, 384] to [256, 36]
    weights: !ref <alexnet_weights>
  wav2vec2: !new:ser_plugins.levels.EncoderLevel  # [48000] to [149, 768]
    encoder: !new:ser_plugins.levels.Wav2Vec2
      source: !ref <encoder>
      freeze_convolutions: false
    freeze: !ref <freeze>
    normalize: false

fuser: !new:ser_plugins.fusion.CoAttention  # to [128]
  frames: {mfcc: 300, spectrogram: 256, wav2vec2: 149}
  attended: wav2vec2
  width: 128

model: !name:ser_plugins.fusion.FusionNetwork
  conditioner: !ref <conditioner>
  levels: !ref <levels>
  fuser: !ref <fuser>
  alpha: null  # no gender task

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  fused: true
