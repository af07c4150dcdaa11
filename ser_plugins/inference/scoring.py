"""Scoring a saved model on labelled data."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field
from tqdm import tqdm

from ser_plugins.audio import SAMPLE_RATE, read_audio
from ser_plugins.audio.degradations import DEGRADATIONS, generator_for
from ser_plugins.corpora import DataOptions, Dataset, LeftOut, load_dataset
from ser_plugins.corpora.options import OnePath
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.evaluation.matching import keep_test_clips, match_labels
from ser_plugins.evaluation.metrics import score, summary
from ser_plugins.evaluation.outputs import METRICS, PREDICTIONS, describe_data, write_outputs
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.inference.location import locate_model
from ser_plugins.storage import check_writable

if TYPE_CHECKING:
    from ser_plugins import EmotionClassifier

logger = logging.getLogger(__name__)


class EvaluationSettings(DataOptions):
    model: str = Field(description="A model folder, or a hub name.")
    output_folder: OnePath = Field(
        default=None, description="Where to write predictions.csv and metrics.json, if anywhere."
    )
    degrade: Literal["noise", "babble", "reverb", "telephone", "codec"] | None = Field(
        default=None,
        description="Degrade each clip first: noise, babble, reverb, telephone or codec.",
    )
    overwrite: bool = Field(default=False, description="Replace an earlier evaluation there.")


def evaluate(settings: EvaluationSettings) -> dict[str, Any]:
    """Label every clip whose label the model knows, and return the metrics."""
    if not (settings.corpus or settings.data_folder or settings.manifest):
        raise SettingsError("name the data with --data_folder, --manifest or --corpus")
    if settings.output_folder is not None:
        _check_output(settings.output_folder, settings.overwrite)
    folder = locate_model(settings.model)
    dataset = keep_test_clips(load_dataset(settings))

    from ser_plugins import EmotionClassifier

    classifier = EmotionClassifier.from_hparams(folder)
    dataset = match_labels(dataset, classifier.labels)
    dataset, predictions = _predict(classifier, dataset, settings.degrade)
    dataset = replace(dataset, notes=[*dataset.notes, *_caveats(classifier.about, dataset)])
    metrics = score(predictions) | describe_data(dataset, folds=[]) | {"degrade": settings.degrade}
    logger.info("%s, %d clips: %s", dataset.name, len(dataset.clips), summary(metrics))
    for note in dataset.notes:
        logger.warning("Note: %s", note)
    if settings.output_folder is not None:
        write_outputs(settings.output_folder, dataset, [predictions], metrics)
    return metrics


def _check_output(folder: Path, overwrite: bool) -> None:
    check_writable(folder)
    if (folder / "folds").exists():
        raise SettingsError(f"{folder} holds a training run: give another --output_folder")
    if not overwrite and any((folder / name).exists() for name in (METRICS, PREDICTIONS)):
        raise SettingsError(f"{folder} holds results: give another --output_folder, or --overwrite")


def _predict(
    classifier: "EmotionClassifier", dataset: Dataset, degrade: str | None
) -> tuple[Dataset, Predictions]:
    clips, rows, speechless = [], [], []
    for clip in tqdm(dataset.clips, "Labelling", unit="clip", disable=None):
        samples = read_audio(clip.path, clip.start, clip.end)
        if degrade is not None:
            samples = DEGRADATIONS[degrade](samples, generator_for(clip.digest))
        if scores := classifier.predict(samples, SAMPLE_RATE).scores:
            clips.append(clip)
            rows.append(list(scores.values()))
        else:
            speechless.append(LeftOut(clip.path, "no speech was found"))
    if not clips:
        raise DataError("no speech was found in any clip")
    notes = [f"Clips left out for holding no speech: {len(speechless):,}."] if speechless else []
    dataset = replace(
        dataset, clips=clips, left_out=dataset.left_out + speechless, notes=dataset.notes + notes
    )
    return dataset, Predictions(classifier.labels, clips, np.array(rows))


def _caveats(about: dict[str, Any], dataset: Dataset) -> Iterator[str]:
    if about.get("synthetic"):
        yield "The model was trained on synthetic audio."
    if about.get("data") == dataset.name:
        yield (
            f"The model was trained on data named {dataset.name} too. If it heard these speakers, "
            "the score is not speaker-independent."
        )
