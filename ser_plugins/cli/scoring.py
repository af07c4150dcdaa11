"""Scoring a saved model on labelled data."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator
from tqdm import tqdm

from ser_plugins.audio import SAMPLE_RATE, stream_audio
from ser_plugins.audio.degradations import DEGRADATIONS, generator_for
from ser_plugins.audio.samples import join
from ser_plugins.corpora import Clip, DataOptions, Dataset, LeftOut, load_dataset
from ser_plugins.corpora.options import OnePath
from ser_plugins.corpora.records import LABEL
from ser_plugins.errors import AudioError, DataError, SettingsError
from ser_plugins.evaluation.caveats import licence_notes, model_notes
from ser_plugins.evaluation.flattening import UNFAMILIAR_NOTE
from ser_plugins.evaluation.matching import keep_test_clips, match_labels
from ser_plugins.evaluation.metrics import final_score, summary
from ser_plugins.evaluation.outputs import (
    METRICS,
    PREDICTIONS,
    REPORT,
    RUN_RECORD,
    describe_data,
    write_outputs,
)
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.training_clips import count_trained_on
from ser_plugins.inference.loading import open_model
from ser_plugins.inference.location import locate_model, read_about
from ser_plugins.inference.predictor import Predictor
from ser_plugins.storage import check_writable

MODEL_FACTS = ("hparams", "data", "licence", "log_loss", "mean_ccc")  # which model it was

logger = logging.getLogger(__name__)


class EvaluationSettings(DataOptions):
    model: str = Field(description="A model folder, a hub name, an .onnx file, or a starter.")
    output_folder: OnePath = Field(
        default=None, description="Where to write the report, metrics and predictions, if anywhere."
    )
    degrade: str | None = Field(
        default=None, description=f"Degrade each clip first: {', '.join(DEGRADATIONS)}."
    )
    overwrite: bool = Field(default=False, description="Replace an earlier evaluation there.")

    @field_validator("degrade")
    @classmethod
    def _known_degradation(cls, name: str | None) -> str | None:
        if name is not None and name not in DEGRADATIONS:
            raise ValueError(f"choose from {', '.join(DEGRADATIONS)}")
        return name


def evaluate(settings: EvaluationSettings) -> dict[str, Any]:
    """Label every clip whose label the model knows, and return the metrics."""
    if not (settings.corpus or settings.data_folder or settings.manifest):
        raise SettingsError("name the data with --data_folder, --manifest or --corpus")
    if settings.output_folder is not None:
        _check_output(settings.output_folder, settings.overwrite)
    # A wrong name and bad data are both refused before the model takes its time to load.
    source = settings.model if Path(settings.model).is_file() else locate_model(settings.model)
    exported = open_model(source) if Path(source).is_file() else None
    about = exported.about if exported else read_about(Path(source))
    dataset = keep_test_clips(_load_tasks(settings, about))
    model = exported or open_model(source)
    dataset = match_labels(dataset, model.labels) if dataset.labels else dataset
    dataset, predictions = _predict(model, dataset, settings.degrade)
    trained_on = count_trained_on(Path(source), model.about, dataset.clips)
    notes = [
        *model_notes(model.about, dataset, trained_on),
        *_unfamiliar_notes(predictions),
        *dataset.notes,
        *licence_notes(model.about),
    ]
    dataset = replace(dataset, notes=notes)
    metrics = final_score(predictions) | describe_data(dataset, folds=[])
    metrics |= {"trained_on": trained_on, "speaker_independent": False if trained_on else None}
    metrics |= {"degrade": settings.degrade, "model": {n: model.about.get(n) for n in MODEL_FACTS}}
    logger.info("%s, %d clips: %s", dataset.name, len(dataset.clips), summary(metrics))
    for note in dataset.notes:
        logger.warning("Note: %s", note)
    if settings.output_folder is not None:
        write_outputs(settings.output_folder, dataset, [predictions], metrics, model.about)
        logger.info("The report is %s", settings.output_folder / REPORT)
    return metrics


def _load_tasks(settings: EvaluationSettings, about: dict[str, Any]) -> Dataset:
    """The data for `--tasks`, or else for the model's own, or failing that for its labels."""
    rated = [*about.get("ratings", ())]
    own = rated if rated and not about.get("labels") else [LABEL, *rated]
    if "tasks" in settings.model_fields_set:
        if unknown := [task for task in settings.tasks if task not in own]:
            raise SettingsError(f"--tasks {unknown[0]}: the model predicts {', '.join(own)}")
        return load_dataset(settings)
    try:
        return load_dataset(settings.model_copy(update={"tasks": tuple(own)}))
    except (DataError, SettingsError) as error:
        if not (rated and LABEL in own):
            raise
        logger.warning("Scoring the labels alone, and not %s: %s", ", ".join(rated), error)
        return load_dataset(settings)


def _unfamiliar_notes(predictions: Predictions) -> list[str]:
    """Nothing for the few clips that new speakers bring even to the model's own corpus."""
    share = 0 if predictions.unfamiliar is None else predictions.unfamiliar.mean()
    return [f"{share:.0%} of the clips are unfamiliar. {UNFAMILIAR_NOTE}"] if share > 0.1 else []


def _check_output(folder: Path, overwrite: bool) -> None:
    check_writable(folder)
    if (folder / RUN_RECORD).exists():
        raise SettingsError(f"{folder} holds a training run: give another --output_folder")
    if not overwrite and any((folder / name).exists() for name in (METRICS, PREDICTIONS, REPORT)):
        raise SettingsError(f"{folder} holds results: give another --output_folder, or --overwrite")


def _predict(
    model: Predictor, dataset: Dataset, degrade: str | None
) -> tuple[Dataset, Predictions]:
    clips, spoken, speechless = [], [], []
    results = model.predict_many((_audio(clip, degrade) for clip in dataset.clips), SAMPLE_RATE)
    progress = tqdm(dataset.clips, "Labelling", unit="clip", disable=None)
    for clip, result in zip(progress, results, strict=True):
        if isinstance(result, AudioError):  # it was readable a moment ago
            raise result
        if result.has_speech:
            clips.append(clip)
            spoken.append(result)
        else:
            speechless.append(LeftOut(clip.path, "no speech was found"))
    if not clips:
        raise DataError("no speech was found in any clip")
    notes = [f"Clips left out for holding no speech: {len(speechless):,}."] if speechless else []
    dataset = replace(
        dataset, clips=clips, left_out=dataset.left_out + speechless, notes=dataset.notes + notes
    )
    probabilities = np.array([list(result.scores.values()) for result in spoken])
    distances = None if spoken[0].distance is None else np.array([[r.distance] for r in spoken])
    ratings = {name: np.array([r.ratings[name] for r in spoken]) for name in model.rating_scales}
    labels = model.labels
    return dataset, Predictions(labels, clips, probabilities, distances=distances, ratings=ratings)


def _audio(clip: Clip, degrade: str | None) -> Path | np.ndarray:
    """A whole, clean file is left for the model to read, which it does in flat memory."""
    if (degrade, clip.start, clip.end, clip.channel) == (None,) * 4:
        return clip.path
    samples = join(stream_audio(clip.path, clip.start, clip.end, channel=clip.channel))
    return DEGRADATIONS[degrade](samples, generator_for(clip.digest)) if degrade else samples
