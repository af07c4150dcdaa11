"""The figures of docs/results.md on speech that a model never heard, from build.py's manifests."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer

from recipes.starter.data import UNHEARD
from ser_plugins.corpora import Clip, DataOptions, load_dataset
from ser_plugins.evaluation.calibration import expected_calibration_error
from ser_plugins.evaluation.metrics import unweighted_accuracy
from ser_plugins.inference import Prediction
from ser_plugins.inference.loading import open_model
from ser_plugins.inference.predictor import Predictor

SURE = 0.9


def measure(models: list[str], work: Path = Path("results/starter")) -> None:
    """Score each model on EmoTale, on whole readings, and on the timelines of meetings."""
    emotale, readings, meetings = (
        load_dataset(DataOptions.model_validate({"manifest": work / name})).clips
        for name in ("emotale.csv", f"{UNHEARD}/librispeech.csv", f"{UNHEARD}/ami.csv")
    )
    for name in models:
        model = open_model(name)
        print(f"\n{name}")
        for figure, share in [*_acted(model, emotale), *_ordinary(model, readings, meetings)]:
            print(f"  {figure}: {100 * share:.1f}")


def _acted(model: Predictor, clips: list[Clip]) -> Iterator[tuple[str, float]]:
    results, labels = _predict(model, clips), np.array([clip.label for clip in clips])
    answers = np.array([result.label for result in results], str)
    confidences = np.array([max(result.scores.values(), default=0) for result in results])
    among_four = [max(set(labels), key=lambda label: r.scores.get(label, 0)) for r in results]
    yield "EmoTale, UA", unweighted_accuracy(labels, answers)
    yield "EmoTale, UA among its four labels", unweighted_accuracy(labels, among_four)
    yield "EmoTale, wrong at 90% or more", ((answers != labels) & (confidences >= SURE)).mean()
    yield "EmoTale, ECE", expected_calibration_error(confidences, answers == labels)
    yield "EmoTale, unfamiliar", float(np.mean([result.unfamiliar for result in results]))
    for label in sorted(set(labels)):
        yield f"EmoTale, recall of {label}", (answers[labels == label] == label).mean()


def _ordinary(
    model: Predictor, readings: list[Clip], turns: list[Clip]
) -> Iterator[tuple[str, float]]:
    answers = [result.label for result in _predict(model, readings)]
    yield f"{len(answers)} readings, neutral", answers.count("neutral") / len(answers)
    stretches = [s for path in sorted({turn.path for turn in turns}) for s in model.timeline(path)]
    seconds = np.array([stretch.end - stretch.start for stretch in stretches])
    for label in model.labels:
        share = np.average([stretch.label == label for stretch in stretches], weights=seconds)
        yield f"{seconds.sum():.0f} s of meetings, {label}", float(share)


def _predict(model: Predictor, clips: list[Clip]) -> list[Prediction]:
    """Each clip's whole file."""
    return [model.predict(clip.path) for clip in clips]


if __name__ == "__main__":
    typer.run(measure)
