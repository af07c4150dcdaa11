"""Rebuilds the starter model: python recipes/starter/build.py [--emodb DIR] [--ravdess DIR]"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from ser_plugins.cli.scoring import EvaluationSettings, evaluate
from ser_plugins.inference.location import DESCRIPTION, STARTER, STARTER_FOLDER
from ser_plugins.inference.model_folder import load_model, save_model
from ser_plugins.publishing import model_card
from ser_plugins.storage import read_json
from ser_plugins.training import experiment
from ser_plugins.training.hparams import Hparams

LICENCE = "apache-2.0"

Copy = Annotated[Path | None, typer.Option(help="A copy of the corpus, to save its download.")]


def build(emodb: Copy = None, ravdess: Copy = None, run: Path = Path("results/starter")) -> None:
    """Train the fast model on EmoDB alone, score it on RAVDESS, and put it in the package."""
    options = {"corpus": "emodb", "protocol": "kfold", "folds": "5", "output_folder": str(run)}
    local = {"data_folder": str(emodb)} if emodb else {}
    folder = experiment.train(Hparams("cross_fusion_fast", options | local)).model
    test = {"model": str(folder), "corpus": "ravdess", "data_folder": ravdess}
    unseen = evaluate(EvaluationSettings.model_validate(test))

    saved = load_model(folder)
    save_model(STARTER_FOLDER, saved.recognizer, saved.about, refer_to_encoders=True)
    card = model_card(read_json(STARTER_FOLDER / DESCRIPTION), STARTER, [unseen], LICENCE)
    (STARTER_FOLDER / "README.md").write_text(card, encoding="utf-8")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ser_plugins").setLevel(logging.INFO)
    typer.run(build)
