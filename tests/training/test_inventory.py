import pytest

from ser_plugins.training.brain import EmotionBrain
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.inventory import list_cache_folders


@pytest.fixture
def features(hparams, demo, tmp_path, monkeypatch):
    """A private cache's features folder, with two views of three clips."""
    monkeypatch.setenv("SER_CACHE", str(tmp_path))
    FeatureCache(hparams().call("model", labels=["a", "b"])).fill(demo.clips[:3], 2, "cpu", False)
    return tmp_path / "features"


def test_it_shows_each_extractors_entries_and_size(ser, features):
    status, out, _ = ser("cache")
    rows = [line.split() for line in out.splitlines()[1:-1]]
    assert status == 0
    assert [row[:2] for row in rows] == [["mfcc", "6"], ["spectrogram", "6"], ["wav2vec2", "6"]]
    for _, _, kilobytes, unit, folder in rows:
        size = sum(entry.stat().st_size for entry in (features / folder).glob("*.safetensors"))
        assert (float(kilobytes), unit) == (round(size / 1000, 1), "kB")


def test_an_encoder_goes_by_its_hub_name(hparams, demo, tmp_path, monkeypatch, tiny_encoder):
    monkeypatch.setenv("SER_CACHE", str(tmp_path))
    monkeypatch.chdir(tiny_encoder.parent)
    network = hparams(encoder=tiny_encoder.name).call("model", labels=["a", "b"])
    monkeypatch.chdir(tmp_path)  # where that name is no folder
    FeatureCache(network).fill(demo.clips[:1], 1, "cpu", False)
    assert tiny_encoder.name in [folder.name for folder in list_cache_folders()]


def test_it_clears_what_is_named_and_nothing_but_features(ser, features):
    for folder in (features / "mine", features.parent / "corpora"):
        folder.mkdir()
        (folder / "keep.safetensors").touch()
    (features / ".run-killed").touch()
    status, _, error = ser("cache", "--clear", "mfcc", "../corpora")
    assert (status, "holds no ../corpora" in error, len(list_cache_folders())) == (1, True, 3)
    assert ser("cache", "--clear", "mfcc")[0] == 0
    assert [folder.name for folder in list_cache_folders()] == ["spectrogram", "wav2vec2"]
    assert ser("cache", "--clear")[0] == 0
    assert [path.name for path in features.parent.rglob("*.*")] == ["keep.safetensors"] * 2


def test_it_is_not_cleared_under_a_run(ser, features, train, few_clips, monkeypatch):
    answers, test = [], EmotionBrain.evaluate
    monkeypatch.setattr(
        EmotionBrain,
        "evaluate",
        lambda *given: answers.append(ser("cache", "--clear")) or test(*given),
    )
    train(manifest=few_clips, epochs=0)
    ((status, _, error),) = answers
    assert status == 1 and "a training run is using the cache" in error
    assert (ser("cache", "--clear")[0], list_cache_folders()) == (0, [])


def test_clearing_takes_a_killed_clearings_remains_and_leaves_other_files(ser, features):
    (notes := list_cache_folders()[0].path / "notes.txt").write_text("mine")
    (remains := features / ".partial-0123abcd").mkdir()
    (remains / "entry.safetensors").touch()
    assert ser("cache", "--clear")[0] == 0
    assert list(features.rglob("*.*")) == [notes]
