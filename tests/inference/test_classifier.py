"""A clip's result depends on its speech, and on nothing else."""

import io
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import torch
from speechbrain.inference.classifiers import EncoderClassifier
from torch.nn.utils.rnn import pad_sequence

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio, speech
from ser_plugins.errors import AudioError, AudioWarning, ModelError, SettingsError
from tests.audio.sounds import RATE, music, phrase, ring, write


@pytest.fixture(scope="module")
def model(run):
    """The trained model with a loud fusion head, so that every level sways the scores."""
    model = EmotionClassifier.from_hparams(run.model)
    network = model.recognizer
    torch.manual_seed(0)
    network.begin_epoch(1)
    network.emotion.weight.normal_(std=0.05)
    network.probe.weight *= 0.1
    return model


@pytest.fixture(scope="module")
def voice():
    return (phrase() * 2**15).round() / 2**15  # As a 16-bit file holds it.


@pytest.fixture(scope="module")
def clean(voice, tmp_path_factory):
    return write(tmp_path_factory.mktemp("clean") / "clean.wav", voice)


def scores(model, *audio, **options):
    return np.array(list(model.predict(*audio, **options).scores.values()))


def test_it_has_speechbrains_interface(model, clean, voice):
    out_prob, score, index, text_lab = model.classify_file(clean)
    assert isinstance(model, EncoderClassifier)
    assert out_prob.shape == (1, 4)
    assert out_prob.exp().sum() == pytest.approx(1)
    assert (score, index) == out_prob.max(1)
    assert text_lab == [model.labels[index]] == [model.predict(voice, RATE).label]
    embedding = model.encode_batch(torch.tensor(voice))
    assert embedding.shape == (1, 1, model.recognizer.embedding_width + 4)
    torch.testing.assert_close(model.mods.classifier(embedding)[0], out_prob)


def test_a_clip_scores_the_same_alone_and_in_a_batch(model, demo):
    clips = [torch.tensor(read_audio(clip.path)) for clip in demo.clips[::40]]
    batch = pad_sequence(clips, batch_first=True, padding_value=0.5)
    lengths = torch.tensor([len(clip) for clip in clips]) / batch.shape[1]
    alone = torch.cat([model.classify_batch(clip)[0] for clip in clips])
    assert alone.std(0).max() > 0.01
    torch.testing.assert_close(model.classify_batch(batch, lengths)[0], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("gain", [0.001, 0.2, 1.5])
def test_gain_changes_nothing(model, voice, gain):
    expected = scores(model, voice, RATE)
    np.testing.assert_allclose(scores(model, gain * voice, RATE), expected, atol=1e-4)


@pytest.mark.parametrize("seconds", [(2.345, 0), (0, 5), (150, 150)])
def test_added_silence_changes_nothing(model, voice, seconds):
    padded = np.pad(voice, [round(RATE * side) for side in seconds])
    np.testing.assert_allclose(scores(model, padded, RATE), scores(model, voice, RATE), atol=1e-4)


@pytest.mark.parametrize("level", [0, 1e-4, 0.1])
def test_a_clip_with_no_speech_gets_no_label(model, voice, level):
    noise = level * np.random.default_rng(0).normal(size=len(voice)).astype("float32")
    result = model.predict(noise, RATE)
    assert (result.label, result.scores) == (None, {})
    out_prob, _, index, text_lab = model.classify_batch(torch.tensor(np.stack([noise, voice])))
    assert (index[0], text_lab) == (-1, [None, model.predict(voice, RATE).label])
    torch.testing.assert_close(out_prob[0].exp(), torch.full([4], 0.25))


def test_every_way_in_gives_the_clean_files_result(model, clean, voice, tmp_path):
    expected = scores(model, clean)
    for content in (clean.read_bytes(), io.BytesIO(clean.read_bytes())):
        np.testing.assert_array_equal(scores(model, content), expected)
    np.testing.assert_allclose(scores(model, np.outer(voice, [1, -1]), RATE), expected, atol=1e-4)
    stereo = np.stack([voice, voice], axis=1)
    for samples in (voice, stereo, stereo.T, torch.tensor(voice), (voice * 2**15).astype("int16")):
        np.testing.assert_allclose(scores(model, samples, RATE), expected, atol=1e-4)
    resampled = soxr.resample(stereo, RATE, 44_100)
    soundfile.write(tmp_path / "a.flac", resampled, 44_100, "PCM_24")
    for audio in ([tmp_path / "a.flac"], [resampled, 44_100]):
        assert np.abs(scores(model, *audio) - expected).max() < 0.005


@pytest.mark.parametrize("other", [ring, music])
def test_other_sounds_get_no_label_and_change_none(model, voice, other):
    sound, pause = other(), np.zeros(RATE // 2, np.float32)
    mixed = np.concatenate([sound, pause, voice, pause, sound])
    expected = scores(model, voice, RATE)
    np.testing.assert_allclose(scores(model, mixed, RATE), expected, atol=1e-4)
    alone, among = model.predict_many([sound, mixed], RATE)
    assert (alone.label, list(among.scores.values())) == (None, pytest.approx(expected, abs=1e-4))
    assert model.classify_batch(torch.tensor(sound))[3] == [None]
    assert not list(model.timeline(sound, RATE))


def test_one_channel_is_heard_alone(model, voice, tmp_path):
    call = np.stack([other := phrase(seed=1, pitch=190), voice], axis=1)
    for audio in ([write(tmp_path / "call.wav", call, subtype="FLOAT")], [call, RATE]):
        for channel, side in enumerate([other, voice], 1):
            expected = scores(model, side, RATE)
            np.testing.assert_allclose(scores(model, *audio, channel=channel), expected, atol=1e-4)
        with pytest.raises(AudioError, match="no channel 3"):
            model.predict(*audio, channel=3)


def test_a_damaged_file_is_labelled_and_says_what_is_missing(model, clean, tmp_path):
    (cut := tmp_path / "cut.wav").write_bytes(clean.read_bytes()[: -2 * RATE // 5])
    result = model.predict(cut)
    assert result.label and "0.2 s of 1.3 s are missing" in result.warning
    assert [r.warning for r in model.predict_many([clean, cut])] == [None, result.warning]
    with pytest.warns(AudioWarning, match=r"cut\.wav: .* missing"):
        model.classify_file(cut)


def test_a_moment_of_speech_gets_flatter_probabilities(run, voice, monkeypatch):
    classifier = EmotionClassifier.from_hparams(run.model)
    classifier.recognizer.familiarity = None

    def log_odds(samples):
        found = np.log(scores(classifier, samples, RATE))
        batched = classifier.classify_batch(torch.tensor(samples))[0][0].cpu()
        np.testing.assert_allclose(batched, found, atol=1e-4)
        return found - found.mean()

    moment, whole = log_odds(voice[: RATE // 4]), log_odds(voice)
    monkeypatch.setitem(classifier.about, "enough_seconds", 0.1)
    share = moment / log_odds(voice[: RATE // 4])
    assert share == pytest.approx(share[0], abs=0.01) and 0 < share[0] < 0.5
    np.testing.assert_array_equal(log_odds(voice), whole)


def test_an_unsupported_device_is_refused_by_name(run):
    with pytest.raises(SettingsError, match="mps"):
        EmotionClassifier.from_hparams(run.model, run_opts={"device": "mps"})


def test_speechbrains_loading_arguments_are_accepted(run):
    model = EmotionClassifier.from_hparams(
        run.model, "hyperparams.yaml", overrides={}, freeze_params=False, run_opts={"device": "cpu"}
    )
    assert (model.device, model.mods.training) == ("cpu", False)


def test_a_threshold_turns_weak_answers_into_unsure(model, voice):
    plain = model.predict(voice, RATE)
    best = plain.scores[plain.label]
    assert model.predict(voice, RATE, threshold=best) == plain
    unsure = model.predict(voice, RATE, threshold=best + 1e-6)
    assert (unsure.label, unsure.scores) == ("unsure", plain.scores)


def test_a_voice_can_be_saved_and_another_models_is_refused(classifier, demo, voice, tmp_path):
    enrolled = classifier.enroll([clip.path for clip in demo.clips[1:16:4]])
    np.save(tmp_path / "voice.npy", enrolled)
    found = classifier.predict(voice, RATE, voice=np.load(tmp_path / "voice.npy"))
    assert found == classifier.predict(voice, RATE, voice=enrolled)
    with pytest.raises(ModelError, match="enrol again"):
        classifier.predict(voice, RATE, voice=np.zeros((4, 136)))


def test_enrolment_depends_on_the_voice_and_skips_silence(classifier, demo, voice):
    def enrolled(clips):
        return classifier.predict(voice, RATE, voice=classifier.enroll(clips, RATE)).scores

    own, other = ([clip.path for clip in part] for part in (demo.clips[1:16:4], demo.clips[-16::4]))
    assert enrolled(own) != pytest.approx(enrolled(other), abs=1e-3)
    assert enrolled([*own, np.zeros(RATE)]) == enrolled(own)
    with pytest.raises(AudioError, match="no speech"):
        enrolled([np.zeros(RATE)])


def test_samples_without_their_rate_are_refused(model, voice):
    with pytest.raises(AudioError, match="sample_rate"):
        model.predict(voice)


def test_inference_is_deterministic(model, voice):
    assert model.predict(voice, RATE) == model.predict(voice, RATE)


@pytest.fixture
def all_is_speech(monkeypatch):
    """The detector is not fooled by a synthetic voice for long."""
    monkeypatch.setattr(speech, "find_speech", lambda samples: (samples, len(samples) / RATE))


@pytest.mark.parametrize("seconds", [50, 130])
def test_the_end_of_a_long_clip_counts(model, demo, voice, seconds, all_is_speech):
    steady = np.resize(voice, seconds * RATE)
    changed = steady.copy()
    changed[-10 * RATE :] = np.resize(read_audio(demo.clips[-1].path), 10 * RATE)
    assert np.abs(scores(model, changed, RATE) - scores(model, steady, RATE)).max() > 1e-3


def test_a_few_samples_or_nan_never_give_nan(model, voice):
    assert model.predict(voice[5000:5100], RATE).label is None
    with pytest.raises(AudioError, match="NaN"):
        model.classify_batch(torch.full([1, RATE], torch.nan))


def test_memory_is_flat_in_a_recordings_length(model, voice, tmp_path, monkeypatch, all_is_speech):
    run_passage, heard = model._run_passage, []
    outputs = run_passage(voice)

    def count(passage):
        heard.append(len(passage))
        return outputs

    def peak(minutes):
        soundfile.write(tmp_path / "long.wav", np.resize(voice, minutes * 60 * RATE), RATE)
        tracemalloc.start()
        model.predict(tmp_path / "long.wav")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    monkeypatch.setattr(model, "_run_passage", count)
    assert peak(16) < 1.5 * peak(5)
    assert (sum(heard), max(heard) <= 120 * RATE) == (21 * 60 * RATE, True)
