"""Rebuilds both starter models. See `python -m recipes.starter.build --help`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from recipes.starter.data import UNHEARD, data_options, emotale_manifest
from ser_plugins.cli.scoring import EvaluationSettings, evaluate
from ser_plugins.inference.location import DESCRIPTION, STARTERS
from ser_plugins.inference.model_folder import load_model, save_model
from ser_plugins.publishing import model_card
from ser_plugins.storage import read_json
from ser_plugins.training import experiment
from ser_plugins.training.hparams import Hparams

HPARAMS = Path(__file__).with_name("starter.yaml")
BACKGROUNDS_NOTE = (
    "Its training clips were mixed with backgrounds from EmoSpeech "
    "(github.com/RakshakTeam/emospeech-dataset-v1), under CC BY-NC-SA 4.0."
)

Copy = Annotated[Path | None, typer.Option(help="A copy of the corpus, to save its download.")]


def build(
    nemo: Annotated[Path, typer.Option(help="A clone of github.com/amu-cai/nEMO.")],
    ami: Annotated[Path, typer.Option(help="tests/data in a clone of pyannote-audio.")],
    backgrounds: Annotated[Path, typer.Option(help="A folder of EmoSpeech's backgrounds.")],
    emotale: Annotated[Path, typer.Option(help="A clone of github.com/snehadas/EmoTale.")],
    emodb: Copy = None,
    ravdess: Copy = None,
    librispeech: Copy = None,
    work: Path = Path("results/starter"),
) -> None:
    """Train each starter, score it on speech that it never heard, and put it in the package."""
    ordinary = {"librispeech": librispeech, "ami": ami}
    sources = {"emodb": emodb, "ravdess": ravdess, "nemo": nemo} | ordinary
    options = data_options(work, sources) | {"protocol": "loco", "merge_labels": "calm=neutral"}
    tests = [emotale_manifest(work, emotale), *sorted((work / UNHEARD).glob("*.csv"))]
    options |= {"noise_folder": str(backgrounds)}
    _build("starter", options, work, tests, "cc-by-nc-sa-4.0", [BACKGROUNDS_NOTE])

    # Beside one acted corpus, ordinary speech teaches only that any other voice is neutral.
    options = data_options(work, {"emodb": emodb}) | {"protocol": "kfold", "folds": "5"}
    options |= {"bias": "none", "views": "1"}  # augmented, it is worse on RAVDESS and nEMO
    _build("starter-open", options, work, tests, "apache-2.0", [])


def _build(
    name: str,
    options: dict[str, Any],
    work: Path,
    tests: list[Path],
    licence: str,
    notes: list[str],
) -> None:
    options = options | {"output_folder": str(work / name), "noprogressbar": True}
    folder = experiment.train(Hparams(HPARAMS, options)).model
    scores = [
        evaluate(EvaluationSettings.model_validate({"model": str(folder), "manifest": manifest}))
        for manifest in tests
    ]
    saved = load_model(folder)
    about = saved.about | {"notes": [*saved.about["notes"], *notes]}
    save_model(STARTERS[name], saved.recognizer, about, refer_to_encoders=True)
    card = model_card(read_json(STARTERS[name] / DESCRIPTION), name, scores, licence)
    (STARTERS[name] / "README.md").write_text(card, encoding="utf-8")


if __name__ == "__main__":
    logging.getLogger("ser_plugins").addHandler(logging.StreamHandler())
    logging.getLogger("ser_plugins").setLevel(logging.INFO)
    typer.run(build)
