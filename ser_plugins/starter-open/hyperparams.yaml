# For SpeechBrain's own EncoderClassifier. ser_plugins.EmotionClassifier reads model.json instead.
pretrainer: !apply:ser_plugins.inference.stock.make_pretrainer []
modules: !ref <pretrainer.modules>
label_encoder: !ref <pretrainer.label_encoder>
audio_normalizer: !ref <pretrainer.audio_normalizer>
