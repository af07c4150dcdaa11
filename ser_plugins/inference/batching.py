"""Embedding as a GPU needs it: many segments to a pass, sorted by length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from threading import Lock

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.devices import without_tf32
from ser_plugins.inference.reading import Reading, read_many, segments_of
from ser_plugins.inference.recordings import Audio, Embedded, Heard, Long, embed_recording
from ser_plugins.model import Network

SECONDS_PER_GIGABYTE = 15  # of a batch; wav2vec2's first layers then take a third of the memory
LONGEST_BATCH = 600  # seconds; more gains nothing
SORTED_BATCHES = 2  # the audio that is gathered before it is sorted
MOST_WAITING = 1024  # recordings, since silent and bad ones fill no batch
# Not cuDNN's, which compiles a kernel for each new length, and so takes five times as long.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

_switching = Lock()  # the choices of attention and of TF32 hold for every thread


@dataclass(frozen=True)
class Batcher:
    """Runs a network on batches of at most `batch_samples`, their padding included."""

    network: Network
    device: torch.device
    precision: torch.dtype
    batch_samples: int

    def embed(self, passage: np.ndarray) -> np.ndarray:
        """[samples] to [segments, width]."""
        segments = self.network.conditioner(torch.tensor(passage))
        return np.stack(self._rows([segment.to(self.device) for segment in segments]))

    def embed_many(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Embedded]:
        readings = read_many(self.network.conditioner, audios, sample_rate, self.device)
        while group := self._gather(readings):
            rows = iter(self._rows([part for reading in group for part in segments_of(reading)]))
            for reading in group:
                if isinstance(reading, Long):
                    yield embed_recording(self.embed, reading.audio, sample_rate)
                elif isinstance(reading, Heard):
                    own = list(islice(rows, len(segments_of(reading))))
                    embedding = np.mean(own, axis=0) if own else None
                    yield Heard(embedding, reading.seconds, reading.warning)
                else:
                    yield reading

    def _gather(self, readings: Iterator[Reading]) -> list[Reading]:
        group, samples = [], 0
        for reading in islice(readings, MOST_WAITING):
            group.append(reading)
            samples += sum(map(len, segments_of(reading)))
            if samples >= SORTED_BATCHES * self.batch_samples:
                break
        return group

    @torch.no_grad()
    def _rows(self, segments: Sequence[Tensor]) -> list[np.ndarray]:
        waiting = sorted(range(len(segments)), key=lambda n: len(segments[n]), reverse=True)
        rows: dict[int, np.ndarray] = {}
        autocast = torch.autocast(self.device.type, self.precision, self.precision != torch.float32)
        with _switching, without_tf32(), sdpa_kernel(ATTENTION), autocast:
            while waiting:
                size = max(self.batch_samples // len(segments[waiting[0]]), 1)
                batch, waiting = waiting[:size], waiting[size:]
                embedded = self.network.embed_batch([segments[n] for n in batch])
                rows.update(zip(batch, embedded.cpu().numpy(), strict=True))
        return [rows[n] for n in range(len(segments))]


def batch_samples(device: torch.device) -> int:
    gigabytes = torch.cuda.get_device_properties(device).total_memory / 1e9
    return round(min(SECONDS_PER_GIGABYTE * gigabytes, LONGEST_BATCH) * SAMPLE_RATE)
