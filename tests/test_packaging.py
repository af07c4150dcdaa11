import shutil
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_adds_one_name_and_trains_and_predicts_outside_the_checkout(
    python, few_clips, tiny_encoder, demo, tmp_path
):
    clutter = shutil.ignore_patterns(".*", "*.egg-info", "build", "results", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=clutter)
    python("-c", "from setuptools.build_meta import build_wheel; build_wheel('..')", cwd=source)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["ser_plugins"]

    script = f"""
import contextlib
import ser_plugins.hparams
from ser_plugins.cli import main
print(ser_plugins.hparams.__file__)
with contextlib.suppress(SystemExit):
    main(["train", "cross_fusion", "--manifest", {str(few_clips)!r}, "--epochs", "0",
          "--encoder", {str(tiny_encoder)!r}, "--output_folder", "run"])
main(["predict", "--model", "run/model", {str(demo.clips[0].path)!r}])
"""
    location, result = python("-c", script, cwd=tmp_path, PYTHONPATH=site).splitlines()
    assert Path(location).is_relative_to(site)
    assert result.split()[0] in ("angry", "sad")
