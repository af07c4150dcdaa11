"""Reading a HyperPyYAML file in two steps: its plain values at once, its objects when needed."""

import copy
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.resources import files
from io import StringIO
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml, resolve_references
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.nodes import Node, ScalarNode

from ser_plugins.audio.degradations import DEFAULT_STEPS
from ser_plugins.errors import SettingsError
from ser_plugins.options import Options, refuse_unknown, validate
from ser_plugins.training.run_folder import RunFolder
from ser_plugins.training.settings import NOT_IDENTITY, RunSettings

KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "one value"}
SETTINGS = {*RunSettings.model_fields, "number_of_epochs"}
# The entries that training a network reads, beside the settings. Only the first two are required.
NETWORK_ENTRIES = (
    *("model", "opt_class", "brain", "lr_annealing"),
    *("train_logger", "dataloader_options", "wav_augment"),
)


class Hparams:
    """An hparams file, by path or built-in name, with command-line options applied.

    Attributes:
        settings: The options that every run has, checked.
        values: All top-level entries as plain data, with each tag kept as a key.
        text: The file with its options applied, from which the run can be repeated.

    Args:
        shared_options: The options go to several models, so this one need not use them all.
    """

    def __init__(
        self, source: str | Path, options: Options | None = None, shared_options: bool = False
    ) -> None:
        options = with_one_epoch_count(options or {})
        self.path = find_hparams(source)
        self.name = self.path.stem
        with self._reading():
            document = YAML().load(self.path)
            if not isinstance(document, dict):
                raise ValueError("it holds no `name: value` entries")
            self._as_written = _dump(document)
            self._options, self._shared_options = {*options}, shared_options
            refuse_unknown(options, {*document, *SETTINGS, *NETWORK_ENTRIES})
            for option, text in options.items():
                for name in _entries_set_by(option, document):
                    document[name] = _convert(name, text, document.get(name))
            self._resolved = self._resolve(document)
            self.values = with_one_epoch_count(_plain(YAML().load(self._resolved)))
            for name in ("overwrite", "only_fold"):  # a repeated run must not inherit these
                document.pop(name, None)
            self.text = _dump(document)
        if isinstance(self.values.get("corpus"), dict):  # a plugin, named with !new:
            self.values["corpus"] = self.build("corpus")
        self.settings = validate(RunSettings, self.values)

    def build(self, name: str, **overrides: Any) -> Any:
        """Construct one top-level entry, afresh."""
        with self._reading():
            resolved = self._resolve(YAML().load(self.text), **overrides) if overrides else None
            document = YAML().load(resolved or self._resolved)
            if name not in document:
                raise ValueError(f"it has no `{name}` entry")
            return load_hyperpyyaml(_dump({name: document[name]}))[name]

    def build_optional(self, name: str, **overrides: Any) -> Any:
        return None if self.values.get(name) is None else self.build(name, **overrides)

    def identity(self) -> dict[str, Any]:
        """The entries that the result depends on."""
        values = self.values | self.settings.model_dump(exclude=NOT_IDENTITY)
        if self.build_optional("wav_augment") == DEFAULT_STEPS:  # the same as naming none
            del values["wav_augment"]
        logged = _used(self.text, ["train_logger"]) if "train_logger" in values else ()
        log_paths = {name for name in logged if "output_folder" in _used(self.text, [name])}
        return {name: values[name] for name in values if name not in NOT_IDENTITY | log_paths}

    def refuse_unused(self, entries: Collection[str]) -> None:
        """Refuse an entry that no setting and none of `entries` refers to, directly or indirectly.

        An entry that only an option has put out of use is allowed, as when `--fuser` replaces the
        fuser that used it. It is also allowed in the run's saved copy of the file.
        """
        roots = {*SETTINGS, "trainer", *entries}
        inactive = {"wav_augment"} if self.settings.views == 1 else set()
        once_used = _used(self._as_written, roots if "views" in self._options else roots - inactive)
        if self.path == (run := RunFolder(self.path.parent)).hyperparams:
            once_used |= _used(self.text, [*(run.identity() or ()), *inactive])
        if not self._shared_options:
            once_used -= self._options
        allowed = _used(self.text, roots - inactive) | once_used
        for name in (name for name in self.values if name not in allowed):
            close = get_close_matches(name, roots | allowed, n=1, cutoff=0.5)
            hint = f"did you mean `{close[0]}`?" if close else "remove it"
            hint = "it needs --views 2 or more" if name in inactive & roots else hint
            raise SettingsError(f"nothing uses `{name}` in {self.path}: {hint}")

    def call(self, name: str, **arguments: Any) -> Any:
        """Call a `!name:` entry, which is a partial function, with its remaining arguments."""
        with self._reading():
            return self.build(name)(**arguments)

    def _resolve(self, document: Any, **overrides: Any) -> str:
        """Resolve each `!ref`. `<output_folder>` is always defined, even if the file omits it."""
        document = copy.copy(document)
        document.update({"output_folder": document.get("output_folder")} | overrides)
        return resolve_references(_NamedText(_dump(document), self.path)).getvalue()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (YAMLError, ValueError, TypeError, AttributeError, ImportError, OSError) as error:
            reason = " ".join(str(error).split())
            raise SettingsError(f"cannot use {self.path}: {reason}") from error


def built_in_hparams() -> dict[str, Path]:
    paths = sorted(Path(str(files("ser_plugins.hparams"))).glob("*.yaml"))
    return {path.stem: path for path in paths}


def find_hparams(source: str | Path) -> Path:
    if Path(source).is_file():
        return Path(source)
    built_in = built_in_hparams()
    if source not in built_in:
        raise SettingsError(f"{source} is neither an hparams file nor one of {', '.join(built_in)}")
    return built_in[str(source)]


def with_one_epoch_count(values: Mapping[str, Any]) -> dict[str, Any]:
    """SpeechBrain's `number_of_epochs` becomes `epochs`."""
    values = dict(values)
    if "number_of_epochs" in values:
        count = values.pop("number_of_epochs")
        if values.setdefault("epochs", count) != count:
            raise SettingsError(
                f"epochs is {values['epochs']} and number_of_epochs is {count}: give one of them"
            )
    return values


def _entries_set_by(option: str, document: Collection[str]) -> list[str]:
    """An option sets its entry under whichever name the file has for it."""
    names = {"epochs": ["epochs", "number_of_epochs"], "weight_averaging": ["averaging"]}
    return [name for name in names.get(option, ()) if name in document] or [option]


def _used(text: str, roots: Iterable[str]) -> set[str]:
    """`roots`, and the entries that they reach through !ref, !copy or an alias."""
    entries = {key.value: {*_nodes(node)} for key, node in YAML().compose(text).value}
    used, pending = set(), {*roots, "<<"}
    while pending:
        used.add(name := pending.pop())
        nodes = entries.get(name, set())
        references = " ".join(node.value for node in nodes if node.tag in ("!ref", "!copy"))
        pending |= {*re.findall(r"<([^>.\[]+)", references)}
        pending |= {other for other in entries if entries[other] & nodes}
        pending -= used
    return used


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in () if isinstance(node, ScalarNode) else node.value:
        yield from _nodes(child[1] if isinstance(child, tuple) else child)


class _NamedText(StringIO):
    """HyperPyYAML resolves `!include:` against its stream's name."""

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self.name = str(path)


def _dump(document: Any) -> str:
    YAML().dump(document, stream := StringIO())
    return stream.getvalue()


def _convert(name: str, given: str | list[str] | bool, default: Any) -> Any:
    """Give an option the type of the entry that it replaces."""
    if isinstance(given, str) and given.lower() in ("none", "null"):
        return None
    if name in SETTINGS:
        return given  # checked with the other settings
    if isinstance(default, list):
        if isinstance(given, str) and given.startswith("["):
            return YAML().load(given)
        items = given if isinstance(given, list) else [given]
        return [_convert(name, item, next(iter(default), "")) for item in items]
    kind = str if name.endswith("_folder") and default is None else _kind_of(default)
    # Text is never read as YAML, which would alter a path such as `2024` or `a #b`.
    value = YAML().load(given) if isinstance(given, str) and kind is not str else given
    if kind and _kind_of(value) not in (kind, int if kind is float else kind):
        raise SettingsError(f"--{name} takes {KINDS[kind]}")
    if (
        isinstance(default, Mapping | TaggedScalar)
        and _kind_of(value)
        and not _is_reference(default)
    ):
        raise SettingsError(f"--{name} takes YAML like its entry in the hparams file, or none")
    return value


def _is_reference(node: Any) -> bool:
    return node.tag.value in ("!ref", "!PLACEHOLDER")


def _kind_of(value: Any) -> type | None:
    return next((kind for kind in KINDS if isinstance(value, kind)), None)


def _plain(node: Any) -> Any:
    value = node
    if isinstance(node, Mapping):
        value = {str(key): _plain(item) for key, item in node.items()}
    elif isinstance(node, list):
        value = [_plain(item) for item in node]
    elif isinstance(node, TaggedScalar):
        value = node.value
    tag = getattr(getattr(node, "tag", None), "value", None)
    return {tag: value} if tag else value
