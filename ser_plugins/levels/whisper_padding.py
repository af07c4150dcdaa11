"""Eighty stored keys and values for each attention head, in place of Whisper's padding.

Whisper was trained on windows of 30 s, and its later layers attend to the silence after the
speech. Without it they drift from their true states. That silence is nearly the same after any
speech, so it is run once, and a summary of it is kept.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from ser_plugins.levels.weights import Derived

SPEECH_FRAMES, SILENT_FRAMES = 150, 10  # 3 s and 0.2 s; a clip's own frames stand for these
TOP_KEYS, POOLED_KEYS = 44, 36  # those attended to most; the rest, averaged in runs


class PaddingKeys(Derived):
    """Runs one of transformers' Whisper encoder layers as though its input were padded."""

    keys: Tensor  # [heads, TOP_KEYS + POOLED_KEYS, head width]
    values: Tensor
    bias: Tensor  # added to the attention scores: the log of each run's length

    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(heads, TOP_KEYS + POOLED_KEYS, width // heads))
        self.register_buffer("values", torch.zeros_like(self.keys))
        self.register_buffer("bias", torch.zeros(TOP_KEYS + POOLED_KEYS))

    def forward(self, layer: Any, state: Tensor, mask: Tensor) -> Tensor:
        """`state` is [batch, time, width], and `mask` is true at the frames to attend to."""
        queries, keys, values = self._project(layer, state)
        keys, values = (
            torch.cat([stored.to(own.dtype).expand(state.shape[0], -1, -1, -1), own], dim=2)
            for stored, own in ((self.keys, keys), (self.values, values))
        )
        bias = torch.cat([self.bias.expand(mask.shape[0], -1), mask.float().log()], dim=1)
        attended = scaled_dot_product_attention(queries, keys, values, bias[:, None, None])
        state = state + layer.self_attn.out_proj(attended.transpose(1, 2).flatten(2))
        return state + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(state))))

    def fit(self, layer: Any, state: Tensor) -> None:
        """Summarise the padding in `state`, the layer's input for 3 s of speech padded to 30 s."""
        queries, keys, values = (part[0] for part in self._project(layer, state))
        scores = queries[:, :SPEECH_FRAMES] @ keys.mT / keys.shape[-1] ** 0.5
        start = SPEECH_FRAMES + SILENT_FRAMES
        ranked = start + scores.softmax(-1).sum(1)[:, start:].argsort(descending=True)
        runs = ranked[:, TOP_KEYS:].sort().values.tensor_split(POOLED_KEYS, dim=1)
        heads = torch.arange(len(keys))[:, None]
        for stored, frames in ((self.keys, keys), (self.values, values)):
            means = torch.stack([frames[heads, run].mean(1) for run in runs], dim=1)
            stored.copy_(torch.cat([frames[heads, ranked[:, :TOP_KEYS]], means], dim=1))
        self.bias.copy_(pad(torch.tensor([run.shape[1] for run in runs]).log(), (TOP_KEYS, 0)))

    def _project(self, layer: Any, state: Tensor) -> list[Tensor]:
        """The queries, the keys and the values, each [batch, heads, time, head width]."""
        attention, normed = layer.self_attn, layer.self_attn_layer_norm(state)
        return [
            linear(normed).unflatten(-1, (attention.num_heads, attention.head_dim)).transpose(1, 2)
            for linear in (attention.q_proj, attention.k_proj, attention.v_proj)
        ]
