"""Finding a saved model, on disk or on the hub, and reading its metadata, without torch."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from ser_plugins.errors import ModelError
from ser_plugins.hub_errors import hub_errors
from ser_plugins.storage import cache_folder, read_json, write_text

DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
STARTERS = {name: Path(__file__).parents[1] / name for name in ("starter", "starter-open")}
STARTER_TERMS = (
    "Note: the starter model is under CC BY-NC-SA 4.0, so not for commercial use. "
    "The model starter-open allows it."
)

logger = logging.getLogger(__name__)


def hub_options(config: Any) -> dict[str, Any]:
    """SpeechBrain's `FetchConfig`, less its revision, as arguments for the hub's client."""
    return {
        "token": config.token or None,
        "cache_dir": config.huggingface_cache_dir,
        "local_files_only": not config.allow_network,
    }


def locate_model(source: str | Path, revision: str | None = None, **options: Any) -> Path:
    """A local model folder, a run's `model/`, a starter, or the hub's `user/name[@revision]`."""
    path = Path(source)
    for folder in (path, path / "model"):
        if (folder / DESCRIPTION).is_file():
            return folder
    if isinstance(source, str) and source in STARTERS:
        return locate_starter(source)
    if path.exists():
        raise ModelError(f"{source} is not a saved model: it has no {DESCRIPTION}")
    name, _, named_revision = str(source).partition("@")
    if isinstance(source, Path) or len(Path(name).parts) != 2 or Path(name).parent.exists():
        raise ModelError(f"there is no model folder {source}")

    from huggingface_hub import snapshot_download

    options["revision"] = named_revision or revision
    with hub_errors(f"the model {source}"):
        folder = Path(snapshot_download(name, allow_patterns=[DESCRIPTION, WEIGHTS], **options))
    if not (folder / DESCRIPTION).is_file():
        raise ModelError(f"{source} on the hub is not a ser-plugins model: it has no {DESCRIPTION}")
    return folder


def locate_starter(name: str = "starter") -> Path:
    """A model that ships in the package. The first use of the restricted one says its terms."""
    record = cache_folder() / "starter-terms.txt"
    if name == "starter" and not record.exists():
        logger.warning(STARTER_TERMS)
        with suppress(OSError):  # it is then said again
            write_text(record, STARTER_TERMS)
    return STARTERS[name]


def read_about(folder: Path) -> dict[str, Any]:
    """What a saved model says of its data, scores and caveats, without loading it."""
    path = folder / DESCRIPTION
    try:
        description = read_json(path)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {error}") from error
    match description:
        case {"about": dict(about)}:
            return about
    raise ModelError(f'{path} is damaged: its "about" is missing')


def has_probe(folder: Path) -> bool:
    """Whether a saved model's answers come, at least in part, from a probe."""
    read_about(folder)  # names any damage
    match read_json(folder / DESCRIPTION):
        case {"model": {"settings": {"probe": dict(), **settings}}}:
            return settings.get("fusion_share") != 1
    return False


def check_names(names: Any, kind: str) -> None:
    """Raise a ValueError unless these labels or members are a list of distinct texts."""
    if not _is_texts(names) or not all(name.strip() for name in names):
        raise ValueError(f"its {kind} are not a list of texts")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"its {kind} name {repeated[0]!r} twice")


def check_about(about: Any) -> None:
    """Raise a ValueError unless this can be a model's `about`, in which no entry is required."""
    if not isinstance(about, dict):
        raise ValueError("its `about` is not a JSON object")
    check_names(about.get("labels", []), "labels")
    if not isinstance(enough := about.get("enough_seconds", 1), int | float) or enough <= 0:
        raise ValueError("its `enough_seconds` is not a positive number")
    for name in ("notes", "encoders"):
        if not _is_texts(about.get(name, [])):
            raise ValueError(f"its {name} are not a list of texts")


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
