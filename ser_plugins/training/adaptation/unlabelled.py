"""Adapting without labels: removing the offset that new microphones, rooms and voices add."""

import logging
import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor
from tqdm import tqdm

from ser_plugins.audio import SAMPLE_RATE, find_speech, read_header, stream_audio
from ser_plugins.audio.phrases import Phrase, find_phrases
from ser_plugins.audio.samples import join
from ser_plugins.corpora.vocabulary import standard_label
from ser_plugins.devices import choose_device
from ser_plugins.errors import AudioError, DataError, SettingsError
from ser_plugins.evaluation.flattening import UNFAMILIAR, flatten_unfamiliar
from ser_plugins.evaluation.offset import estimate_offset
from ser_plugins.evaluation.outputs import REPORT, write_unlabelled_outputs
from ser_plugins.inference import Excerpt
from ser_plugins.inference.model_folder import save_model
from ser_plugins.levels.weights import weights_digest
from ser_plugins.model import Network
from ser_plugins.storage import fingerprint
from ser_plugins.training.adaptation.parent import Segments, inherit, load_parent
from ser_plugins.training.run_folder import RunFolder
from ser_plugins.training.settings import RunSettings

FEWEST_CLIPS, MOST_CLIPS = 10, 3000
MOST_PER_RECORDING = 100  # so that a folder's first hours do not stand for all of it
WHOLE_SECONDS = 12  # a longer recording is cut into phrases, as for a timeline
NO_LABELS = "It was adapted without labels, so its accuracy on these recordings is unknown."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unlabelled:
    """Recordings to adapt to. `per_channel` takes each channel of each on its own."""

    name: str
    recordings: Sequence[Excerpt]
    per_channel: bool = False


def adapt_unlabelled(source: str, data: Unlabelled, settings: RunSettings) -> RunFolder:
    folder = RunFolder(settings.output_folder or Path("results", "adapt", data.name))
    folder.check({}, settings.overwrite)
    network, parent = load_parent(source)
    network.to(choose_device(settings.device))
    reader = _Reader(data, settings)
    segments = Segments.of(network, reader, lambda clip: _cut(network, clip))
    used = [reader.clips[index] for index in segments.clips.unique()]
    if len(used) < FEWEST_CLIPS:
        raise DataError(f"adapting needs {FEWEST_CLIPS} stretches of speech, and found {len(used)}")
    stretches = [[clip.start, clip.end, clip.channel] for clip in used]
    identity = {"parent's weights": weights_digest(network), "data": fingerprint(stretches)}

    before, far_before = _predict(network, segments)
    recordings = torch.tensor(
        np.unique([str(c.path) for c in reader.clips], return_inverse=True)[1]
    )
    remove_offset(network, segments)
    network.familiarity = segments.fit_familiarity(recordings)
    if network.familiarity is not None:
        network.familiarity.to(next(network.parameters()).device)
    after, far_after = _predict(network, segments)

    notes = [NO_LABELS, *reader.notes()]
    own = {"hparams": "adapt", "data": data.name, "clips": len(used), "labels": network.labels}
    own |= {"licence": None, "licences": {}, "synthetic": False, "speaker_independent": None}
    about = inherit(own | {"notes": notes}, parent)
    sides = {"before": (before, far_before), "after": (after, far_after)}
    adaptation: dict[str, Any] = {"kept": "adapted"}
    adaptation |= {name: _shares(network.labels, *side) for name, side in sides.items()}
    answers = {name: [network.labels[i] for i in p.argmax(1)] for name, (p, _) in sides.items()}
    rows = [
        asdict(clip) | {name: labels[place] for name, labels in answers.items()}
        for place, clip in enumerate(used)
    ]
    record = f"# Adapted without labels. `ser adapt` repeats it.\nparent: {source!r}\n"
    with folder.claim(identity, record, settings) as path:
        save_model(RunFolder(path).model, network, about, settings.refer_to_encoders)
        metrics = about | {"adaptation": adaptation, "left_out": reader.left_out}
        write_unlabelled_outputs(path, rows, metrics)
        for note in notes:
            logger.warning("Note: %s", note)
    logger.info("The report is %s", folder.path / REPORT)
    logger.info("The model is in %s", folder.model)
    return folder


class _Reader:
    """Yields the samples of each clip, from the recordings in a fixed random order."""

    def __init__(self, data: Unlabelled, settings: RunSettings) -> None:
        self.data, self.settings = data, settings
        self.clips: list[Excerpt] = []
        self.left_out: list[dict[str, str]] = []
        self.recordings = 0

    def __iter__(self) -> Iterator[np.ndarray]:
        order = random.Random(0).sample(list(self.data.recordings), len(self.data.recordings))
        for recording in tqdm(order, "Adapting", disable=self.settings.noprogressbar or None):
            if len(self.clips) >= MOST_CLIPS:
                return
            try:
                phrases = list(chain.from_iterable(map(_phrases, self._channels(recording))))
            except AudioError as error:
                if not self.settings.skip_bad_files:
                    raise DataError(f"{error}. --skip_bad_files leaves such files out") from None
                self.left_out.append({"path": str(recording.path), "reason": str(error)})
                continue
            self.recordings += 1
            for phrase in phrases:
                start, end = (round((recording.start or 0) + time, 3) for time in phrase[:2])
                self.clips.append(Excerpt(str(recording.path), start, end, phrase.channel))
                yield phrase.samples

    def notes(self) -> Iterator[str]:
        yield (
            f"It used speech from {self.recordings:,} of {len(self.data.recordings):,} recordings. "
            f"It takes {MOST_PER_RECORDING} stretches of each at most, and stops at {MOST_CLIPS:,}."
        )
        if self.left_out:
            yield f"Recordings left out as unreadable: {len(self.left_out):,}."

    def _channels(self, recording: Excerpt) -> list[Excerpt]:
        if not self.data.per_channel:
            return [recording]
        if recording.channel:
            raise SettingsError("--per_channel does not go with a manifest's channel column")
        count = read_header(Path(recording.path)).channels
        return [replace(recording, channel=channel) for channel in range(1, count + 1)]


def _phrases(recording: Excerpt) -> list[Phrase]:
    path, start, end, channel = (
        Path(recording.path),
        recording.start,
        recording.end,
        recording.channel,
    )
    blocks = stream_audio(path, start, end, channel=channel)
    if (end or read_header(path).seconds) - (start or 0) > WHOLE_SECONDS:
        return list(islice(find_phrases(blocks, channel), MOST_PER_RECORDING))
    samples = join(blocks)
    return [Phrase(0, len(samples) / SAMPLE_RATE, samples, channel)]


def _cut(network: Network, samples: np.ndarray) -> list[Tensor]:
    speech = find_speech(samples).samples
    return network.conditioner(torch.tensor(speech)) if len(speech) else []


def _predict(network: Network, segments: Segments) -> tuple[Tensor, Tensor | None]:
    """Each clip's probabilities as `predict` gives them, and its distance."""
    probabilities = _calibrated(network, segments)
    distances = segments.distances(network.familiarity)
    if distances is None:
        return probabilities, None
    return flatten_unfamiliar(probabilities, distances), distances


def _calibrated(network: Network, segments: Segments) -> Tensor:
    posteriors = segments.mean_by_clip(segments.logits.softmax(1))
    return network.decide({"posteriors": posteriors.to(next(network.parameters()).device)}).cpu()


def remove_offset(network: Network, segments: Segments) -> None:
    """Recentre the network's scores on these clips."""
    before, _ = _predict(network, segments)
    scores = _calibrated(network, segments).clamp(min=1e-30).log()
    names = list(map(standard_label, network.labels))
    neutral = names.index("neutral") if "neutral" in names else None
    offset = torch.tensor(estimate_offset(scores.numpy(), neutral)).float()
    centred = scores - offset

    def excess(log_temperature: float) -> float:
        confidences = (centred / np.exp(log_temperature)).softmax(1).amax(1)
        return float(confidences.mean() - before.amax(1).mean())

    # Nothing shows that the model is now right more often, so it is made no surer than it was.
    temperature = np.exp(brentq(excess, 0, 10)) if excess(0) > 0 > excess(10) else 1.0
    network.recentre(offset, float(temperature))


def _shares(labels: list[str], probabilities: Tensor, distances: Tensor | None) -> dict[str, Any]:
    counts = probabilities.argmax(1).bincount(minlength=len(labels)) / len(probabilities)
    unfamiliar = None if distances is None else float((distances > UNFAMILIAR).float().mean())
    return {"shares": dict(zip(labels, counts.tolist(), strict=True)), "unfamiliar": unfamiliar}
