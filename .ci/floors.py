"""Print each requirement of pyproject.toml, pinned to its floor."""

import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for line in chain(project["dependencies"], *project["optional-dependencies"].values()):
    requirement = Requirement(line)
    if requirement.name != project["name"]:
        [floor] = (bound.version for bound in requirement.specifier if bound.operator == ">=")
        print(f"{requirement.name}=={floor}")
