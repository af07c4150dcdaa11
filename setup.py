"""Maps hparams/ into the package, so that a wheel adds one top-level name. See pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["ser_plugins*"]), "ser_plugins.hparams"],
    package_dir={"ser_plugins": "ser_plugins", "ser_plugins.hparams": "hparams"},
    package_data={"": ["py.typed", "*.yaml", "*.html", "*.css", "*.md", "page/*", "starter*/*"]},
)
