import csv
import json
import os
import re
import shutil
from pathlib import Path

import pytest

import ser_plugins.inference.model_folder  # noqa: F401  (registers every built-in plugin)
from ser_plugins import plugins
from ser_plugins.errors import ModelError
from ser_plugins.plugins import Plugin, build, describe

MANUAL = Path(__file__).parent.parent / "docs/plugins.md"
AROUSAL = {"angry": 0.8, "sad": -0.6}  # the other clips have no rating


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


def test_the_manuals_package_installs_trains_saves_and_loads(
    ser, python, demo, tmp_path, monkeypatch
):
    manual = MANUAL.read_text("utf-8")
    for name, code in re.findall(
        r"^`(\S+)`:\n\n```\w+\n(.*?)```", manual, re.DOTALL | re.MULTILINE
    ):
        (file := tmp_path / "my-plugins" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(code)
    speakers = {"f1": "ana", "f2": "bo", "m1": "cy", "m2": "di"}
    for number, clip in enumerate(clip for clip in demo.clips if clip.speaker in speakers):
        (folder := tmp_path / "recordings" / speakers[clip.speaker]).mkdir(
            exist_ok=True, parents=True
        )
        shutil.copy(clip.path, folder / f"{number}.call.wav")
        if number:
            (folder / f"{number}.call.txt").write_text(f"{clip.label}\n")
        if clip.label in AROUSAL:
            (folder / f"{number}.call.arousal").write_text(f"{AROUSAL[clip.label]}\n")
    install, train, predict = map(str.split, re.findall(r"^(?:pip|ser) .*", manual, re.MULTILINE))

    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    python("-m", *install, *offline, "--target", site := tmp_path / "site", cwd=tmp_path)
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:  # other tests must not meet these plugins
        patch.setattr(plugins, "_registry", dict(plugins._registry))
        patch.syspath_prepend(site)
        status, _, err = ser(*train[1:])
        ratings = sorted(Path("recordings").rglob("*.arousal"))
        ratings[-1].write_text("0.1")
        assert "arousal targets" in ser(*train[1:])[2]
        ratings[-1].write_text("nan")
        assert "target for the task arousal is not finite" in ser(*train[1:])[2]
        for rating in ratings:
            rating.unlink()
        assert "no clip of calls has a target for the task arousal" in ser(*train[1:])[2]
    assert status == 0 and "will not load" not in err, err
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert (metrics["data"], metrics["licence"]) == ("calls", "for internal use only")
    assert [item["reason"] for item in metrics["left_out"]] == ["not labelled yet"]
    assert len({epoch["valid"]["arousal_mae"] for epoch in metrics["folds"][0]["history"][1:]}) == 2

    assert "unknown plugin 'my_plugins.LoudnessLevel'" in ser(*predict[1:])[2]
    command = ("-c", "from ser_plugins.cli import main; main()", *predict[1:], "--format", "jsonl")
    tested = list(csv.DictReader(Path("run/predictions.csv").read_text().splitlines()))[-1]
    paths = os.pathsep.join(map(str, [site, MANUAL.parent.parent]))
    lines = python(*command, tested["path"], cwd=tmp_path, PYTHONPATH=paths).splitlines()
    expected = {label: float(tested[f"p_{label}"]) for label in metrics["labels"]}
    assert json.loads(lines[-1])["scores"] == pytest.approx(expected, abs=5e-3)


def test_a_run_says_before_it_trains_that_an_uninstalled_plugin_will_not_load(
    ser, few_clips, tmp_path, monkeypatch
):
    (tmp_path / "loose.py").write_text(
        "from ser_plugins.levels import MfccLevel\nclass Mine(MfccLevel): ..."
    )
    (tmp_path / "loose.yaml").write_text(
        "model: !name:ser_plugins.fusion.FusionNetwork\n"
        "  conditioner: !new:ser_plugins.audio.conditioning.Conditioner\n"
        "  levels: {mine: !new:loose.Mine {hidden: 4}}\n"
        "  fuser: !new:ser_plugins.fusion.Concatenation\n"
        "opt_class: !name:torch.optim.Adam\n"
    )
    monkeypatch.setattr(plugins, "_registry", dict(plugins._registry))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    status, _, err = ser("train", "loose.yaml", "--manifest", few_clips, "--epochs", 1)
    (warning,) = (line for line in err.splitlines() if "will not load" in line)
    assert status == 0 and "loose.Mine" in warning
    assert err.index(warning) < err.index("Fold 1")
