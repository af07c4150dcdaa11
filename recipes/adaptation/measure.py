"""The figures of docs/adapting.md: what adapting gains on a corpus that the model never heard."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer

from recipes.starter.build import HPARAMS, Copy
from recipes.starter.data import data_options, emotale_manifest
from ser_plugins.corpora import Clip, DataOptions, Dataset, load_dataset
from ser_plugins.evaluation.metrics import unweighted_accuracy
from ser_plugins.fusion import FusionNetwork, RidgeProbe
from ser_plugins.fusion.ridge import Rows
from ser_plugins.training import experiment
from ser_plugins.training.adaptation.correction import group_numbers
from ser_plugins.training.adaptation.labelled import AdaptingTrainer
from ser_plugins.training.adaptation.parent import Segments, load_parent
from ser_plugins.training.adaptation.unlabelled import remove_offset
from ser_plugins.training.hparams import Hparams
from ser_plugins.training.run_folder import RunFolder

LABELS = ["angry", "happy", "neutral", "sad"]
DRAWS, UNLABELLED = 10, 40
ADAPT = Path(str(files("ser_plugins.training.adaptation") / "adapt.yaml"))


def measure(
    nemo: Path,
    ami: Path,
    backgrounds: Path,
    emotale: Path,
    emodb: Copy = None,
    ravdess: Copy = None,
    librispeech: Copy = None,
    work: Path = Path("results/adaptation"),
) -> None:
    """The data is that of recipes.starter.build. EmoTale's model is the starter itself."""
    acted = {"emodb": emodb, "ravdess": ravdess, "nemo": nemo}
    tests: dict[str, tuple[str, dict[str, Any]]] = {}
    for name, folder in acted.items():
        others = {other: acted[other] for other in acted if other != name}
        options = data_options(work, others | {"librispeech": librispeech, "ami": ami})
        given = {"noise_folder": str(backgrounds), "output_folder": str(work / f"without-{name}")}
        merges = {"merge_labels": "calm=neutral"} if "ravdess" in others else {}
        run = experiment.train(Hparams(HPARAMS, options | given | merges | {"noprogressbar": True}))
        tests[name] = str(run.model), data_options(work, {name: folder})
    tests["emotale"] = "starter", {"manifest": emotale_manifest(work, emotale)}
    table: dict[str, list[float]] = defaultdict(list)
    for parent, options in tests.values():
        dataset = load_dataset(DataOptions.model_validate(options | {"labels": LABELS}))
        draws = [dict(figures) for figures in _draws(parent, dataset)]
        for row in draws[0]:
            table[row].append(100 * float(np.mean([draw[row] for draw in draws])))
    print("UA", *tests, "mean", sep=" | ")
    for row, values in table.items():
        print(row, *(f"{value:.1f}" for value in [*values, np.mean(values)]), sep=" | ")


def _draws(parent: str, dataset: Dataset) -> Iterator[list[tuple[str, float]]]:
    """Each draw takes its clips from half of the speakers, and is scored on the other half."""
    network, _ = load_parent(parent)
    assert isinstance(network, FusionNetwork)
    segments = Segments.of_clips(network, dataset.clips, statistics=True)
    labels = np.array([LABELS.index(clip.label) for clip in dataset.clips])
    speakers = np.array([clip.speaker for clip in dataset.clips])
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        names = random.permutation(np.unique(speakers))
        is_given = np.isin(speakers, names[: len(names) // 2])
        test = _select(segments, np.flatnonzero(~is_given))

        def score(model: FusionNetwork, test: Segments = test) -> float:
            assert model.probe is not None
            posteriors = test.mean_by_clip(model.probe(test.statistics).softmax(1))
            answers = model.decide({"posteriors": posteriors}).argmax(1).numpy()
            return unweighted_accuracy(labels[test.clips.unique()], answers)

        figures = [("Not adapted", score(network))]
        for share in (0.25, 0.8, 1.0):
            chances = np.where(labels == LABELS.index("neutral"), share, (1 - share) / 3) * is_given
            chances /= np.bincount(labels[is_given])[labels]
            size = min(UNLABELLED, int(np.count_nonzero(chances)))
            chosen = random.choice(len(labels), size, replace=False, p=chances / chances.sum())
            remove_offset(adapted := network.clone(), _select(segments, chosen))
            figures.append((f"Unlabelled, {share:.0%} neutral", score(adapted)))
        for count in (5, 12):
            pools = (np.flatnonzero(is_given & (labels == n)) for n in range(len(LABELS)))
            chosen = np.sort(np.concatenate([random.permutation(pool)[:count] for pool in pools]))
            clips, own = [dataset.clips[n] for n in chosen], _select(segments, chosen)
            own = replace(own, clips=own.clips.unique(return_inverse=True)[1])
            figures += [
                (f"{count} labelled an emotion", score(_adapt(parent, dataset, clips, own))),
                (f"{count}, from scratch", score(_from_scratch(network, clips, own))),
            ]
        yield figures


def _select(segments: Segments, clips: np.ndarray) -> Segments:
    return segments[torch.isin(segments.clips, torch.tensor(clips))]


def _adapt(parent: str, dataset: Dataset, clips: list[Clip], own: Segments) -> FusionNetwork:
    """As `ser adapt` does it, with its choice to keep the parent, on features already at hand."""
    if len({clip.speaker for clip in clips}) < 5:
        clips = [replace(clip, speaker=None) for clip in clips]
    hparams = Hparams(ADAPT, {"parent": parent})
    trainer = AdaptingTrainer(hparams, replace(dataset, clips=clips), RunFolder(Path()))
    trainer.segments = own
    return trainer.final_model(trainer.folds, [])  # type: ignore[return-value]


def _from_scratch(network: FusionNetwork, clips: list[Clip], own: Segments) -> FusionNetwork:
    """A new probe on the same statistics."""
    emotions = torch.tensor([LABELS.index(clips[place].label) for place in own.clips])
    groups, weights = own.groups_to_leave_out(group_numbers(clips)), torch.ones(len(emotions))
    every_label = torch.ones_like(own.logits, dtype=torch.bool)
    rows = Rows(own.statistics.clone(), emotions, groups, weights, 0 * emotions, every_label)
    fresh = network.clone()
    fresh.probe = RidgeProbe([0.3, 1.0, 3.0, 10.0])
    fresh.probe.connect(own.statistics.shape[1], len(LABELS))
    fresh.probe.fit([rows], len(emotions))
    return fresh


if __name__ == "__main__":
    logging.getLogger("ser_plugins").setLevel(logging.ERROR)
    typer.run(measure)
