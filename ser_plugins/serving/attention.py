"""Where in a clip a fusion network's attention falls, and what that does to the answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.errors import ModelError
from ser_plugins.fusion import CoAttention, CrossLevelAttention, FusionNetwork
from ser_plugins.fusion.cross_level import Attention
from ser_plugins.levels import AlexNetLevel, Sequences, stack_levels

MOMENT = SAMPLE_RATE // 25


class LevelAttention(NamedTuple):
    moments: list[float]  # The attention on each 40 ms. Even attention is 1; trimmed audio gets 0.
    effect: float  # With it switched off, the largest change in two emotions' log odds.


class AttentionReader:
    """Reads a copy of the network, so that its hooks never touch a prediction. One thread only."""

    def __init__(self, recognizer: nn.Module) -> None:
        if isinstance(recognizer, FusionNetwork) and recognizer.probe_decides_alone:
            raise ModelError(
                "This model's probe decides alone, and hears all moments alike. "
                "There is no attention to show."
            )
        if not isinstance(recognizer, FusionNetwork) or not _attention_by_level(recognizer.fuser):
            raise ModelError("This model has no attention across levels to show.")
        if not recognizer.labels:
            raise ModelError("Attention is shown by its effect on classes. This model has none.")
        self._network = recognizer.clone().eval()
        self._layers = _attention_by_level(self._network.fuser)

    @torch.no_grad()
    def __call__(self, samples: np.ndarray) -> dict[str, LevelAttention]:
        """For each level that is attended to, the attention on a short clip."""
        network = self._network
        waveform = torch.tensor(samples, device=next(network.parameters()).device)
        segments = [stack_levels([network.extract(part)]) for part in network.conditioner(waveform)]
        positions = [kept.cpu().numpy() for kept in network.conditioner.positions(waveform)]

        received: dict[nn.Module, list[np.ndarray]] = defaultdict(list)  # One entry per segment.

        def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            received[layer].append(_weights(layer, inputs, output).cpu().numpy())

        with _hooked((layer for layers in self._layers.values() for layer in layers), record):
            answer = self._answer(segments)

        levels = {}
        for name, layers in self._layers.items():
            with _hooked(layers, lambda layer, inputs, output: torch.zeros_like(output)):
                change = self._answer(segments) - answer
            effect = float(change.max() - change.min())
            by_segment = zip(*(received[layer] for layer in layers), strict=True)
            frames = [np.mean(weights, axis=0) for weights in by_segment]
            timeless = isinstance(network.levels[name], AlexNetLevel)  # Its frames are channels.
            moments = [] if timeless else _moments(frames, positions, len(samples))
            levels[name] = LevelAttention(moments, effect)
        return levels

    def _answer(self, segments: list[dict[str, Sequences]]) -> Tensor:
        """Log probabilities, in double precision so that an unlikely emotion keeps one."""
        logits = torch.cat([self._network(features).logits for features in segments])
        return self._network.decide({"posteriors": logits.double().softmax(-1).mean(0)}).log()


def _attention_by_level(fuser: Any) -> dict[str, list[nn.Module]]:
    """The layers that weigh each level's frames. A target's own are weighed by self-attention."""
    layers: dict[str, list[nn.Module]] = defaultdict(list)
    if isinstance(fuser, CoAttention):
        layers[fuser.attended].append(fuser.frame_weights)
    if isinstance(fuser, CrossLevelAttention):
        fusions: Any = fuser.fusions
        for target, fusion in fusions.items():
            layers[target].append(fusion.self_attention)
            for source, blocks in fusion.stacks.items():
                layers[source] += [block.attention for block in blocks]
    return layers


def _weights(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    """What each frame of one segment receives, over all heads and queries, with a mean of 1."""
    if isinstance(layer, Attention):
        queries, source, _ = inputs
        weights = layer.heads(queries, source, source)[1][0].mean(0)
    else:
        weights = output[0]
    return weights / weights.mean().clamp(min=1e-12)


def _moments(frames: list[np.ndarray], positions: list[np.ndarray], length: int) -> list[float]:
    """Spread each segment's frames over its samples, and put those back in the untrimmed clip."""
    by_sample = np.zeros(length)
    for weights, kept in zip(frames, positions, strict=True):
        spread = weights[np.arange(len(kept)) * len(weights) // len(kept)]
        inside = (kept >= 0) & (kept < length)
        by_sample[kept[inside]] = spread[inside]
    return [round(float(by_sample[at : at + MOMENT].mean()), 3) for at in range(0, length, MOMENT)]


@contextmanager
def _hooked(layers: Iterable[nn.Module], hook: Callable[..., Tensor | None]) -> Iterator[None]:
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(hook))
        yield
