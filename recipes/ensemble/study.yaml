# Tables 2 to 6 of "An Ensemble Model for Multi-Level Speech Emotion Recognition".
# See docs/studies.md.
format: 1
published_on:
  corpus: iemocap
  clips: 5531
  incomparable: the paper's folds are random, not by speaker

settings:
  paper:
    expert1: {hparams: expert1_cnn_paper}
    expert2: {hparams: expert2_gru_paper}
    expert3: {hparams: expert3_crnn_paper}
    ensemble: {hparams: ensemble_paper}
    soft_ensemble: {hparams: ensemble}
  light:
    expert1: {hparams: expert1_cnn}
    expert2: {hparams: expert2_gru}
    expert3: {hparams: expert3_crnn}
    ensemble: {hparams: ensemble}
    soft_ensemble: {hparams: ensemble}

variants:
  plain_cnn: &plain_cnn {model: expert1, channels: [!new:ser_plugins.experts.Augmentation {}]}
  whole_clips: {<<: *plain_cnn, piece_seconds: 5.0, piece_hop_seconds: 5.0}
  two_convolutions: {model: expert1, channels.0: null, filters.2: null}
  expert1: {model: expert1}

  plain_gru: &plain_gru {model: expert2, summaries: [mean], layers: 1, bidirectional: false, pooling: last}
  gru_deviation: {<<: *plain_gru, summaries: [mean, deviation]}
  gru_attention: {<<: *plain_gru, pooling: attention}
  bigru: {model: expert2, summaries: [mean], layers: 1}
  deep_bigru: {model: expert2, summaries: [mean]}
  expert2: {model: expert2}

  functionals: &functionals {model: expert3, crnn: null, pooling: last}
  interspeech_2010: {<<: *functionals, functionals: {IS10: null}}
  crnn: &crnn {model: expert3, functionals: null, pooling: last}
  cnn: {<<: *crnn, crnn.recurrent: false}
  both_levels: {model: expert3, pooling: last}
  expert3: {model: expert3}

  weighted_vote: &ensemble {model: ensemble, members: [expert1, expert2, expert3], rule: weighted_vote}
  first_scheme: {<<: *ensemble, rule: first_scheme}
  second_scheme: {<<: *ensemble, rule: second_scheme}
  soft: {<<: *ensemble, model: soft_ensemble, rule: soft}

tables:
  expert1:
    title: Expert 1, telling high arousal from low (the paper's table 2)
    folds: [5]
    by_arousal: true
    note: The paper does not specify its model with a PCA channel, which is left out.
    rows:
      - {name: "One channel, no augmentation", variant: plain_cnn, published: {5: [46, 43]}}
      - name: The same on 5 s pieces
        variant: whole_clips
        published: {5: [33, 34]}
        incomparable: the paper makes one image of each whole clip
      - {name: "Two convolutions, stretches and flips", variant: two_convolutions, published: {5: [54, 53]}}
      - {name: Expert 1, variant: expert1, published: {5: [69, 68]}}

  expert2:
    title: Expert 2 (the paper's table 3)
    folds: [5]
    rows:
      - {name: One GRU layer, variant: plain_gru, published: {5: [52, 53]}}
      - {name: "One GRU layer, with the deviation", variant: gru_deviation, published: {5: [48, 49]}}
      - {name: "One GRU layer, attention", variant: gru_attention, published: {5: [57, 58]}}
      - {name: "One BiGRU layer, attention", variant: bigru, published: {5: [60, 62]}}
      - {name: "Three BiGRU layers, attention", variant: deep_bigru, published: {5: [72, 71]}}

  functionals:
    title: Expert 3's functionals (the paper's table 4)
    folds: [5]
    note: The paper does not specify its sets of 714 and 43 features, which are left out.
    rows:
      - {name: "The 1,582 of INTERSPEECH 2010", variant: interspeech_2010, published: {5: [46, 48]}}
      - {name: Expert 3's 20, variant: functionals, published: {5: [58, 56]}}

  expert3:
    title: Expert 3 (the paper's table 5)
    folds: [5]
    note: Every row ends in the three-layer BLSTM.
    rows:
      - {name: CNN, variant: cnn, published: {5: [54, 53]}}
      - {name: CRNN, variant: crnn, published: {5: [61, 62]}}
      - {name: Functionals, variant: functionals, published: {5: [57, 58]}}
      - {name: CRNN and functionals, variant: both_levels, published: {5: [68, 68]}}
      - {name: "CRNN and functionals, attention", variant: expert3, published: {5: [72, 71]}}

  rules:
    title: The rules against the best single expert (the paper's table 6)
    folds: [5]
    baselines: [expert1, expert2, expert3]
    note: The soft rule is not in the paper.
    rows:
      - {name: Expert 1, variant: expert1}
      - {name: Expert 2, variant: expert2}
      - {name: Expert 3, variant: expert3, published: {5: [70, 70]}}
      - {name: Weighted vote, variant: weighted_vote, published: {5: [69, 68]}}
      - {name: First scheme, variant: first_scheme, published: {5: [73, 72]}}
      - {name: Second scheme, variant: second_scheme, published: {5: [75, 75]}}
      - {name: Soft, variant: soft}
