"""The plugin registry: objects to plain data and back, building registered classes only."""

import inspect
import logging
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import Any, Self

from ser_plugins.errors import ModelError

ENTRY_POINT_GROUP = "ser_plugins"


_registry: dict[str, type["Plugin"]] = {}

logger = logging.getLogger(__name__)


class Plugin:
    """Base of every class that a YAML file names with `!new:`.

    Defining a subclass registers it as `<top-level package>.<class name>`. Its constructor's
    arguments must be plain data or other plugins: they are remembered, to rebuild it from.

    >>> class Gain(Plugin):
    ...     def __init__(self, decibels: float = 3.0) -> None: ...
    >>> describe(Gain())
    {'plugin': 'ser_plugins.Gain', 'settings': {'decibels': 3.0}}
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _registry[_name_of(cls)] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        plugin = super().__new__(cls)
        vars(plugin)["_arguments"] = (args, kwargs)
        return plugin

    def settings(self) -> dict[str, Any]:
        """The arguments that rebuild this plugin, with defaults, which may change, spelled out."""
        args, kwargs = self._arguments
        bound = inspect.signature(type(self).__init__).bind(self, *args, **kwargs)
        bound.apply_defaults()
        named = list(bound.signature.parameters.values())[1:]
        return {
            parameter.name: bound.arguments[parameter.name]
            for parameter in named
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }


def describe(value: Any) -> Any:
    """Turn plugins, however nested, into data that JSON can hold."""
    if isinstance(value, Plugin):
        return {"plugin": _name_of(type(value)), "settings": describe(value.settings())}
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ModelError(f"a plugin's settings must be plain data or plugins, not {type(value)}")


def build(description: Any) -> Any:
    """The inverse of `describe`. It imports nothing that the description names."""
    if isinstance(description, list):
        return [build(item) for item in description]
    if not isinstance(description, dict):
        return description
    if description.keys() != {"plugin", "settings"}:
        return {key: build(item) for key, item in description.items()}
    name = description["plugin"]
    if name not in _registry:
        _import_installed()
    if name not in _registry:
        raise ModelError(
            f"unknown plugin {name!r}: install the package that provides it, "
            f"with an entry point in the group {ENTRY_POINT_GROUP}"
        )
    return _registry[name](**build(description["settings"]))


def registered[Kind](kind: type[Kind]) -> list[type[Kind]]:
    """Every concrete plugin class of one kind, those of installed packages included."""
    _import_installed()
    return [
        plugin
        for plugin in _registry.values()
        if issubclass(plugin, kind) and not inspect.isabstract(plugin)
    ]


def warn_if_not_installed(model: Any) -> None:
    """Say, before it trains, if another process would not find a plugin of this model."""
    for name in dict.fromkeys(_names_in(describe(model))):
        if not _is_installed(_registry[name]):
            logger.warning(
                "Warning: the saved model will not load in `ser predict`, or in any program that "
                "has not imported %s, which defines %s. To mend that, even after training, install "
                "the module and name it in an entry point of the group %s (see docs/plugins.md).",
                *(_registry[name].__module__, name, ENTRY_POINT_GROUP),
            )


def _names_in(description: Any) -> Iterator[str]:
    if isinstance(description, dict):
        if description.keys() == {"plugin", "settings"}:
            yield description["plugin"]
        description = list(description.values())
    for item in description if isinstance(description, list) else ():
        yield from _names_in(item)


def _is_installed(plugin: type) -> bool:
    """Whether it is built in, or an entry point's module defines or imports it."""
    if plugin.__module__.startswith("ser_plugins."):
        return True
    _import_installed()
    modules = (sys.modules[entry.module] for entry in entry_points(group=ENTRY_POINT_GROUP))
    known = [value for module in modules for value in (module, *vars(module).values())]
    home = sys.modules.get(plugin.__module__, plugin)
    return any(value is plugin or value is home for value in known)


def _import_installed() -> None:
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        entry_point.load()


def _name_of(plugin: type) -> str:
    # No module path, so that moving a class between files breaks no saved model.
    return f"{plugin.__module__.partition('.')[0]}.{plugin.__name__}"
