"""The files to publish: the weights, with a card and a description that name nothing local."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.outputs import FORMAT, METRICS
from ser_plugins.inference.location import DESCRIPTION, WEIGHTS
from ser_plugins.publishing.card import model_card
from ser_plugins.publishing.licences import check_licence, warn_if_looser
from ser_plugins.publishing.privacy import public_facts, public_model, refuse_paths
from ser_plugins.storage import TEXT, read_json, write_json

CARD = "README.md"


@contextmanager
def prepare_release(
    folder: Path,
    name: str,
    evaluations: Sequence[Path] = (),
    licence: str = "other",
    data_name: str | None = None,
    encoders: Sequence[str] = (),
) -> Iterator[list[Path]]:
    """Yield the files for the repository `name`. The options are those of `ser publish`."""
    check_licence(licence)

    from ser_plugins.inference.model_folder import STUB, STUB_TEXT, load_model

    about = load_model(folder).about  # what does not load is not published
    warn_if_looser(licence, about.get("licence") or "")
    tests = [public_facts(_read_evaluation(path, about)) for path in evaluations]
    about = public_facts(about, data_name)
    about["encoders"] = list(dict.fromkeys([*about.get("encoders", []), *encoders]))
    description = read_json(folder / DESCRIPTION)
    description |= {"about": about, "model": public_model(description["model"])}
    refuse_paths(description)
    with TemporaryDirectory() as scratch:
        files = [Path(scratch, file) for file in (DESCRIPTION, STUB, CARD)]
        write_json(files[0], description)
        files[1].write_text(STUB_TEXT, **TEXT)
        files[2].write_text(model_card(description, name, tests, licence), **TEXT)
        yield [*files, folder / WEIGHTS]


def _read_evaluation(path: Path, about: Mapping[str, Any]) -> dict[str, Any]:
    try:
        metrics = read_json(path / METRICS if path.is_dir() else path)
        version, scored = (
            metrics["format"],
            (metrics["model"]["log_loss"], metrics["model"].get("mean_ccc")),
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SettingsError(
            f"--evaluation {path} does not say which model it scored: make it with ser evaluate"
        ) from error
    if version > FORMAT:
        raise SettingsError(f"{path} was written by a newer ser-plugins: upgrade it")
    if scored != (about.get("log_loss"), about.get("mean_ccc")):
        raise SettingsError(f"--evaluation {path} holds the scores of another model")
    return metrics
