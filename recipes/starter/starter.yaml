# The starter: a probe on four layers of Whisper base. build.py gives it its data.
# Its settings were chosen on left-out corpora and training speakers: see docs/results.md.

labels: [angry, happy, neutral, sad]
number_of_epochs: 0  # validation on the training corpora cannot show that a fusion helps elsewhere

# Wider than the fast model's, in voices and microphones.
views: 2
noise_folder: null
wav_augment:
  - !new:ser_plugins.audio.degradations.Speed {low: 1.05, high: 1.3}
  - !new:ser_plugins.audio.degradations.Voices {prob: 0.2}
  - !new:ser_plugins.audio.degradations.Reverb {prob: 0.4}
  - !new:ser_plugins.audio.degradations.RecordedNoise
    {prob: 0.3, snr_low: 10, snr_high: 30, folder: !ref <noise_folder>}
  - !new:ser_plugins.audio.degradations.Microphone {spread_db: 8}
  - !new:ser_plugins.audio.degradations.Telephone {prob: 0.15}
  - !new:ser_plugins.audio.degradations.Opus {prob: 0.3}

# Ordinary speech counts against the emotions, which a new corpus loses unless they are raised.
bias: {angry: 0.4, happy: 0.3, sad: 0.2}

model: !name:ser_plugins.fusion.FusionNetwork
  conditioner: !new:ser_plugins.audio.conditioning.Conditioner
  levels:
    whisper: !new:ser_plugins.levels.EncoderLevel
      encoder: !new:ser_plugins.levels.Whisper
        source: openai/whisper-base
        layers: 4
        padding_keys: true
      units: true
  fuser: !new:ser_plugins.fusion.Concatenation  # unused, and not saved
  probe: !new:ser_plugins.fusion.RidgeProbe
    penalty: 0.3
    deviation_floor: 4
    bias: !ref <bias>

opt_class: !name:torch.optim.AdamW
