import math

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from ser_plugins.errors import SettingsError
from ser_plugins.experts import Augmentation, ExpertSpectrogram, Functionals, Objective, Pieces
from ser_plugins.experts.arousal import ArousalHead, arousal_groups
from ser_plugins.experts.gru import Pca
from ser_plugins.experts.pieces import HOP
from ser_plugins.levels import Features, Sequences
from ser_plugins.model import Batch


def numbered_frames(*lengths):
    return Sequences.stack([Features(torch.arange(float(n))[:, None]) for n in lengths])


def tone(hertz, seconds=1.0):
    return 0.1 * torch.sin(2 * math.pi * hertz * torch.arange(int(16000 * seconds)) / 16000)


def test_a_second_gives_the_papers_32_by_513():
    assert ExpertSpectrogram()(tone(440)).frames.shape == (32, 513)
    assert Pieces(1.0).frames == 32


def test_mel_bands_keep_a_tones_power():
    linear, mel = (ExpertSpectrogram(bands)(tone(1000)).frames[16] for bands in (None, 40))
    assert (10 ** (mel / 10)).sum() / (10 ** (linear / 10)).sum() == pytest.approx(1, abs=0.01)


def test_pieces_span_the_clip_and_a_short_clip_repeats():
    pieces, counts = Pieces(1.0, 0.5).cut(numbered_frames(70, 32, 20))
    assert counts == [4, 1, 1]
    assert pieces[:, 0, 0].tolist() == [0, 13, 25, 38, 0, 0]
    assert pieces[3, -1, 0] == 69
    assert pieces[5, :, 0].tolist() == [*range(20), *range(12)]


def test_random_pieces_move_and_stay_inside_their_clip():
    torch.manual_seed(0)
    batch, cutter = numbered_frames(*[50] * 20, 90), Pieces(1.0, 0.5)
    for pieces, counts in (cutter.cut(batch, jitter=True), cutter.draw(batch, 2)):
        of_short_clips = pieces[: sum(counts[:-1]), :, 0]
        assert (of_short_clips.diff() == 1).all()
        assert len(of_short_clips[:, 0].unique()) > 5


@pytest.mark.parametrize("samples", [1600, 16384, 16385, 40000])
def test_the_waveform_is_cut_where_its_spectrogram_is(samples):
    cutter, frames = Pieces(1.0, 0.5), len(ExpertSpectrogram()(torch.ones(samples)).frames)
    starts = cutter.cut(numbered_frames(frames))[0][:, 0, 0]
    assert cutter.cut_waveform(torch.arange(samples))[:, 0].tolist() == (starts * HOP).tolist()


@pytest.mark.parametrize(("flip", "axis"), [("time_flip", 1), ("frequency_flip", 2)])
def test_flips_mirror_their_own_axis_in_training_only(flip, axis):
    pieces, augment = torch.randn(3, 8, 16), Augmentation(**{flip: 1.0})
    torch.testing.assert_close(augment(pieces, [3]), pieces.flip(axis))
    assert augment.eval()(pieces, [3]) is pieces


def test_a_clips_pieces_share_one_gain():
    gains = Augmentation(gain_db=6)(torch.zeros(3, 8, 16), [2, 1]).flatten(1)
    torch.testing.assert_close(gains, gains[[0, 0, 2], :1].expand_as(gains))
    assert gains[0, 0] != gains[2, 0]
    assert gains.abs().max() <= 6


def test_warping_scales_frequency_and_leaves_time_alone():
    bins = torch.arange(100.0).expand(50, 4, 100)
    warped = Augmentation(warp=0.1)(bins, [1] * 50)
    factors = (warped[:, 0, [20, 60]] + 0.5) / torch.tensor([20.5, 60.5])
    torch.testing.assert_close(factors[:, 0], factors[:, 1])
    assert 0.05 < (factors - 1).abs().max() <= 0.1001
    torch.testing.assert_close(Augmentation(stretch=0.2)(bins, [50]), bins)


def test_both_arousal_stages_can_be_read_back_from_the_probabilities():
    head, embedding = ArousalHead(5, [1, 0, 1, 0, 0]), torch.randn(4, 5)
    probabilities = head(embedding).exp()
    high = probabilities[:, [0, 2]]
    torch.testing.assert_close(probabilities.sum(1), torch.ones(4))
    torch.testing.assert_close(high.sum(1), head.arousal(embedding).softmax(1)[:, 1])
    second_stage = head.emotion(embedding)[:, [0, 2]].softmax(1)
    torch.testing.assert_close(high / high.sum(1, keepdim=True), second_stage)


def test_labels_of_one_arousal_need_only_the_second_stage():
    assert ArousalHead(5, [1, 1])(torch.randn(1, 5)).exp().sum().item() == pytest.approx(1)


def test_arousal_groups_know_spellings_and_refuse_to_guess():
    assert arousal_groups(["Anger", "sad", "tense"], ["angry,tense"], ["sad"]) == [1, 0, 1]
    for low in ([], ["smug"]):
        with pytest.raises(SettingsError, match=r"arousal of 'smug'.*--high_arousal"):
            arousal_groups(["smug"], low, low)


def test_pca_matches_scikit_learn_up_to_sign():
    frames = torch.randn(500, 6) * torch.arange(1, 7) + 3
    pca = Pca(6, 3)
    pca.fit(frames)
    expected = PCA(3).fit_transform(frames.numpy())
    np.testing.assert_allclose(pca(frames).abs(), np.abs(expected), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "expected"), [("cross_entropy", -math.log(0.25)), ("squared_error", 2 * 0.75**2)]
)
def test_losses_are_weighted_by_class(kind, expected):
    first = torch.tensor([0])
    batch = Batch({}, first, {}, first, torch.tensor([3.0]), first, first, torch.ones(1, 2) > 0)
    loss = Objective(kind)(torch.tensor([[0.25, 0.75]]).log(), batch)
    assert loss.item() == pytest.approx(3 * expected)


def test_functionals_are_opensmiles_in_the_order_given():
    names = ["equivalentSoundLevel_dBp", "F0semitoneFrom27.5Hz_sma3nz_amean"]
    voice = sum(tone(220 * harmonic, 1.5) / harmonic for harmonic in range(1, 6))
    levels, semitones = Functionals(Pieces(), {"eGeMAPSv02": names})(voice).frames.T
    assert semitones.tolist() == pytest.approx([36, 36], abs=0.2)  # three octaves above 27.5 Hz
    assert levels.max() < 0


def test_the_papers_baseline_set_can_be_taken_whole_and_fits_the_cache():
    frames = Functionals(Pieces(), {"IS10": None})(20 * tone(300)).frames
    assert frames.shape == (1, 1582)
    assert frames.half().isfinite().all()
