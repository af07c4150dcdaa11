import ast
import shutil
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def requirements(lines):
    return {canonicalize_name(r.name): r.specifier for r in map(Requirement, lines)}


def declared(extras):
    return requirements(chain(PROJECT["dependencies"], *(EXTRAS[extra] for extra in extras)))


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folders", "extras"),
    [(["ser_plugins"], EXTRAS.keys() - {"dev"}), (["recipes", "tests"], EXTRAS.keys())],
)
def test_every_imported_library_is_declared(folders, extras):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    paths = [path for path in paths if not path.read_bytes().startswith(b"# /// script")]  # PEP 723
    modules = {module for path in paths for module in imported_by(path)}
    modules -= {*sys.stdlib_module_names, "ser_plugins", "recipes", "tests"}
    owners, names = packages_distributions(), declared(extras).keys()
    assert [m for m in modules if names.isdisjoint(map(canonicalize_name, owners[m]))] == []


def test_every_library_that_users_get_has_a_floor_and_a_ceiling():
    for name, bounds in declared(EXTRAS.keys() - {"dev"}).items():
        assert {">=", "<"} <= {bound.operator for bound in bounds}, name


def test_the_constraints_pin_every_requirement_within_its_range():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = requirements(line for line in lines if not line.startswith("#"))
    for name, bounds in declared(EXTRAS).items():
        if name != PROJECT["name"]:
            (pin,) = pins[name]
            assert pin.version in bounds, name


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
