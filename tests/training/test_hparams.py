from pathlib import Path

import pytest

from ser_plugins.corpora import EmoDB
from ser_plugins.errors import SettingsError
from ser_plugins.fusion import Concatenation
from ser_plugins.options import parse_options
from ser_plugins.training.hparams import Hparams


def load(*words):
    return Hparams("cross_fusion", parse_options(words))


@pytest.mark.parametrize("text", ["2024", "a #b", "lang=en", "007", "a: b", "1e3"])
def test_paths_arrive_as_typed(text):
    hparams = load("--data_folder", text, f"--output_folder={text}", "--encoder", text)
    assert hparams.settings.data_folder == (Path(text),)
    assert hparams.settings.output_folder == Path(text)
    assert hparams.build("encoder") == text


def test_other_values_take_their_type():
    hparams = load("--lr", "1e-4", "--freeze", "False", "--frame-layers", "2", "4", "--overwrite")
    assert hparams.build("opt_class").keywords["lr"] == 1e-4
    assert (hparams.values["freeze"], hparams.values["frame_layers"]) == (False, [2, 4])
    assert hparams.settings.overwrite is True


def test_a_plugin_can_be_swapped_by_an_option():
    hparams = load("--fuser", "!new:ser_plugins.fusion.Concatenation {width: 7}")
    assert isinstance(fuser := hparams.build("fuser"), Concatenation)
    assert fuser.width == 7


def test_a_corpus_can_be_a_plugin(tmp_path):
    (path := tmp_path / "a.yaml").write_text("corpus: !new:ser_plugins.corpora.EmoDB")
    assert isinstance(Hparams(path).settings.corpus[0], EmoDB)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--epoch", "3"], "did you mean --epochs"),
        (["--protocol", "random"], "--protocol random: .*'holdout', 'kfold', 'loso' or 'loco'"),
        (["--lr", "fast"], "--lr takes a number"),
        (["--batch_size", "0"], "--batch_size 0"),
        (["--output_folder"], "--output_folder needs a value"),
        (["stray"], "not 'stray'"),
    ],
)
def test_wrong_options_are_named(words, message):
    with pytest.raises(SettingsError, match=message):
        load(*words)


@pytest.mark.parametrize("text", ["", "a: [", "a: !ref <b>", "model: !new:ser_plugins.Nothing"])
def test_a_broken_file_is_named(tmp_path, text):
    (path := tmp_path / "broken.yaml").write_text(text)
    with pytest.raises(SettingsError, match=r"broken\.yaml"):
        Hparams(path).build("model")
