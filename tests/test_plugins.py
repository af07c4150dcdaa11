import re
from pathlib import Path

import pytest

from ser_plugins.errors import ModelError
from ser_plugins.plugins import Plugin, build, describe
from ser_plugins.training.hparams import find_hparams

MANUAL = Path(__file__).parent.parent / "docs/plugins.md"


class Box(Plugin):
    def __init__(self, content, size=3):
        self.content, self.size = content, size


def test_nested_plugins_are_rebuilt_with_their_defaults_spelled_out():
    description = describe(Box({"inner": [Box(None, size=5)]}))
    assert description["settings"]["size"] == 3
    assert build(description).content["inner"][0].size == 5


def test_a_setting_that_is_not_plain_data_is_refused():
    with pytest.raises(ModelError, match="plain data"):
        describe(Box(print))


def test_the_manuals_level_trains_from_another_package_and_loads_by_its_entry_point(
    train, python, few_clips, demo, tmp_path, monkeypatch
):
    code, entry = re.findall(r"```(?:python|yaml)\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "my_package.py").write_text(code)
    (metadata := tmp_path / "my_package-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[ser_plugins]\nmy_package = my_package\n")
    default = find_hparams("cross_fusion").read_text()
    (hparams := tmp_path / "mine.yaml").write_text(
        default.replace("\nlevels:\n", f"\nlevels:\n{entry}")
    )
    monkeypatch.syspath_prepend(tmp_path)

    run = train(hparams, manifest=few_clips)
    assert "my_package.LoudnessLevel" in (run.model / "model.json").read_text()
    command = ("-c", "from ser_plugins.cli import main; main()", "predict", "--model", run.model)
    assert python(*command, demo.clips[0].path, PYTHONPATH=tmp_path).split()[0] in ("angry", "sad")
