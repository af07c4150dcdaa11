import ast
import doctest
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ser_plugins

ROOT = Path(ser_plugins.__file__).parent
MODULES = {
    path: ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
    for path in sorted(ROOT.rglob("*.py"))
}

# A part may import only from those before it.
ORDER = [
    *("errors", "hub_errors", "storage", "plugins", "tables", "options", "audio", "corpora"),
    *("evaluation", "devices", "levels", "tasks", "model", "fusion", "experts", "ensemble"),
    *("inference", "exporting", "training", "studies", "publishing", "serving", "cli"),
]


def imported(source, package):
    """The dotted name of all that a module imports, by any form of the statement."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    backwards = []
    for path in set(MODULES) - {ROOT / "__init__.py"}:
        package, part, *_ = MODULES[path].split(".")
        allowed = ORDER[: ORDER.index(part) + 1]
        for name in imported(path.read_bytes(), MODULES[path].rpartition(".")[0]):
            if name.startswith(f"{package}.") and name.split(".")[1] not in allowed:
                backwards.append((MODULES[path], name))
    assert backwards == []


@pytest.mark.parametrize("name", [n for path, n in MODULES.items() if b">>> " in path.read_bytes()])
def test_the_examples_in_docstrings(name):
    assert doctest.testmod(import_module(name.removesuffix(".__init__"))).failed == 0
