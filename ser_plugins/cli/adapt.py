"""`ser adapt`."""

import logging
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ser_plugins.cli.open_ended import exit_with_help
from ser_plugins.errors import DataError, NoLabelsError, SettingsError, TooFewGroupsError

if TYPE_CHECKING:
    from ser_plugins.options import Options

USAGE = """--model MODEL [--name value]...

  MODEL is a model folder, a hub name or starter. Recordings without labels are a --data_folder
  or a --manifest with no label column. --unlabelled takes any folder as such, and --per_channel
  takes each of its channels on its own. With labels, --penalty sets a probe's ridge penalty.
  The training options below apply only to a model without a probe, which is fine-tuned."""
UNLABELLED_OPTIONS = (
    *("data_folder", "manifest", "columns", "skip_bad_files", "per_channel"),
    *("output_folder", "overwrite", "device", "refer_to_encoders", "noprogressbar"),
)

logger = logging.getLogger(__name__)


def adapt(context: typer.Context) -> None:
    """Fit a saved model to your own recordings, with labels or without."""
    from ser_plugins.inference.location import locate_model
    from ser_plugins.options import parse_options
    from ser_plugins.training.settings import RunSettings

    if not context.args or "--help" in context.args:
        exit_with_help(context, USAGE, RunSettings)
    options = dict(parse_options(context.args))
    if not isinstance(source := options.pop("model", None), str):
        raise SettingsError("name one model to adapt, as in --model starter")
    if not options.keys() & {"corpus", "data_folder", "manifest"}:
        raise SettingsError("name the data with --data_folder, --manifest or --corpus")
    folder = locate_model(source)
    if (unlabelled := options.pop("unlabelled", False)) not in (True, False):
        raise SettingsError("--unlabelled takes no value")
    if not (unlabelled or "per_channel" in options):
        try:
            _with_labels(folder, options | {"parent": source})
            return
        except NoLabelsError as error:
            logger.warning("Adapting without labels. %s", error)
    _without_labels(source, options)


def _with_labels(folder: Path, options: "Options") -> None:
    from ser_plugins.corpora import DataOptions
    from ser_plugins.corpora.sources import refuse_unlabelled_folders
    from ser_plugins.inference.location import has_probe
    from ser_plugins.options import validate
    from ser_plugins.training import experiment
    from ser_plugins.training.hparams import Hparams

    name = "adapt.yaml" if has_probe(folder) else "fine_tune.yaml"
    hparams = Path(str(files("ser_plugins.training.adaptation") / name))
    refuse_unlabelled_folders(validate(DataOptions, options))
    try:
        experiment.train(Hparams(hparams, options))
    except TooFewGroupsError:
        if "ignore_speakers" in options:
            raise
        logger.warning("There are too few speakers to leave any out, so recordings or clips are")
        experiment.train(Hparams(hparams, {**options, "ignore_speakers": True}))


def _without_labels(source: str, options: "Options") -> None:
    from ser_plugins.audio.files import collect_files
    from ser_plugins.cli.manifest_rows import read_rows
    from ser_plugins.inference import BadRecording, Excerpt
    from ser_plugins.options import validate
    from ser_plugins.training.settings import RunSettings

    if unused := [name for name in options if name not in UNLABELLED_OPTIONS]:
        raise SettingsError(f"--{unused[0]} does not apply to adapting without labels")
    if (per_channel := options.get("per_channel", False)) not in (True, False):
        raise SettingsError("--per_channel takes no value")
    settings = validate(RunSettings, options)
    folders, manifests = settings.data_folder, settings.manifest
    if manifests and folders[1:]:
        raise SettingsError("give one --data_folder, which the manifests' paths start from")
    if settings.columns and not manifests:
        raise SettingsError("--columns applies only to a --manifest")
    columns = [f"{column}={name}" for column, own in settings.columns.items() for name in own]
    root = next(iter(folders), None)
    rows = [row for manifest in manifests for _, row in read_rows(manifest, columns, root)]
    if bad := [row for row in rows if isinstance(row, BadRecording)]:
        if not settings.skip_bad_files:
            raise DataError(f"{bad[0]}. --skip_bad_files leaves such rows out")
        logger.warning("Rows left out as unreadable: %d, such as %s", len(bad), bad[0])
    recordings = [row for row in rows if isinstance(row, Excerpt)]
    recordings += [] if manifests else map(Excerpt, collect_files(folders))
    name = "+".join(path.resolve().stem for path in manifests or folders)

    from ser_plugins.training.adaptation.unlabelled import Unlabelled, adapt_unlabelled

    adapt_unlabelled(source, Unlabelled(name, recordings, bool(per_channel)), settings)
