import ast
from pathlib import Path

import ser_plugins

# A part may import only from those before it.
ORDER = [
    *("errors", "hub_errors", "storage", "plugins", "tables", "options", "audio", "corpora"),
    *("evaluation", "devices", "levels", "model", "fusion", "experts", "ensemble", "inference"),
    *("exporting", "training", "studies", "publishing", "serving", "cli"),
]


def test_imports_run_one_way():
    root = Path(ser_plugins.__file__).parent
    backwards = []
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        allowed = ORDER[: ORDER.index(path.relative_to(root).parts[0].removesuffix(".py")) + 1]
        for node in ast.walk(ast.parse(path.read_bytes())):
            module = node.module if isinstance(node, ast.ImportFrom) else ""
            if module.startswith("ser_plugins.") and module.split(".")[1] not in allowed:
                backwards.append((path.name, module))
    assert backwards == []
