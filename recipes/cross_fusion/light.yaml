# Cross-fusion light enough for the ablations to run on a CPU: a frozen encoder, small branches,
# and no probe, so that the fusion is what is measured. See docs/studies.md.

# Training
number_of_epochs: 20
patience: 5
select_by: ua
refit: false
batch_size: 16
lr: 0.002

# Model
encoder: facebook/wav2vec2-base-960h
target: [spectrogram]
alpha: 0.1
alpha_mode: fixed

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
      layers: 6
    frame_layers: [3]

fuser: !new:ser_plugins.fusion.CrossLevelAttention
  target: !ref <target>
  width: 60
  heads: 5
  blocks: 1
  pooling: statistics

model: !name:ser_plugins.fusion.FusionNetwork
  conditioner: !ref <conditioner>
  levels: !ref <levels>
  fuser: !ref <fuser>
  alpha: !ref <alpha>
  alpha_mode: !ref <alpha_mode>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.05
  fused: true
