# Tables 2 to 5 and figure 3 of "Knowledge enhancement for speech emotion recognition via
# multi-level acoustic feature". See docs/studies.md.
format: 1
published_on: {corpus: iemocap, clips: 5531}

settings:
  paper:
    fusion: {hparams: cross_fusion_paper}
    baseline: {hparams: co_attention}
  light:
    fusion: {hparams: light.yaml, folds: 5}

variants:
  co_attention: {model: baseline}
  cross_fusion: {model: fusion}
  spectrogram: {model: fusion, alpha: null, levels.mfcc: null, levels.wav2vec2: null}
  mfcc: {model: fusion, alpha: null, target: [mfcc], levels.spectrogram: null, levels.wav2vec2: null}
  wav2vec2: {model: fusion, alpha: null, target: [wav2vec2], levels.mfcc: null, levels.spectrogram: null}
  concatenated: {model: fusion, alpha: null, fuser: !new:ser_plugins.fusion.Concatenation {}}
  concatenated_gender: {model: fusion, fuser: !new:ser_plugins.fusion.Concatenation {}}
  into_mfcc: {model: fusion, alpha: null, target: [mfcc]}
  into_wav2vec2: {model: fusion, alpha: null, target: [wav2vec2]}
  into_all: {model: fusion, alpha: null, target: [spectrogram, mfcc, wav2vec2]}
  # Its gender head has no say in training, so it is also the fusion without the gender task.
  alpha_0: {model: fusion, alpha: 0.0, alpha_mode: fixed}
  alpha_0.01: {model: fusion, alpha: 0.01}
  alpha_0.1: {model: fusion, alpha: 0.1}
  alpha_1: {model: fusion, alpha: 1.0}

tables:
  comparison:
    title: Cross-fusion against co-attention (the paper's table 2)
    folds: [5, 10]
    rows:
      - {name: Co-attention, variant: co_attention, published: {5: [68.06, 69.14], 10: [69.70, 70.67]}}
      - {name: Cross-fusion, variant: cross_fusion, published: {5: [70.98, 71.76], 10: [72.04, 73.26]}}

  classes:
    title: Scores by class (the paper's table 3 and figure 3)
    folds: [10]
    by_class: true
    note: The paper gives 10 folds for its figure 3, and no number for its table 3.
    rows:
      - {name: Co-attention, variant: co_attention}
      - name: Cross-fusion
        variant: cross_fusion
        published:
          10:
            angry: [74.77, 82.00, 78.45]
            sad: [71.63, 75.00, 73.28]
            happy: [71.75, 68.77, 70.22]
            neutral: [69.27, 65.34, 67.25]

  ablations:
    title: The ten ablations (the paper's table 4)
    folds: [10]
    baselines: [concatenated]
    note: S is the spectrogram, M the MFCCs, W wav2vec2, and G the gender task.
    rows:
      - {name: S alone, variant: spectrogram, published: {10: [60.59, 60.90]}}
      - {name: M alone, variant: mfcc, published: {10: [56.83, 58.36]}}
      - {name: W alone, variant: wav2vec2, published: {10: [64.39, 64.83]}}
      - {name: Concatenated, variant: concatenated, published: {10: [67.38, 68.84]}}
      - {name: W and M into S, variant: alpha_0, published: {10: [71.68, 72.61]}}
      - {name: W and S into M, variant: into_mfcc, published: {10: [70.09, 71.59]}}
      - {name: M and S into W, variant: into_wav2vec2, published: {10: [71.26, 71.61]}}
      - {name: Into all three, variant: into_all, published: {10: [70.41, 71.01]}}
      - {name: "Concatenated, with G", variant: concatenated_gender, published: {10: [68.00, 69.48]}}
      - {name: "W and M into S, with G", variant: cross_fusion, published: {10: [72.04, 73.26]}}

  alpha:
    title: The weight of the gender task (the paper's table 5)
    folds: [5, 10]
    figures: [wa, ua, gender_ua]
    note: With α = 0 the gender head is never trained.
    rows:
      - {name: α = 0, variant: alpha_0, published: {5: [70.18, 71.13, 45.52], 10: [71.68, 72.61, 47.04]}}
      - {name: α = 0.01, variant: alpha_0.01, published: {5: [70.23, 71.27, 53.54], 10: [71.76, 72.76, 54.84]}}
      - {name: α = 0.1, variant: alpha_0.1, published: {5: [71.48, 72.26, 83.74], 10: [72.34, 73.76, 85.92]}}
      - {name: α = 1, variant: alpha_1, published: {5: [64.18, 65.94, 96.05], 10: [65.47, 66.93, 98.14]}}
