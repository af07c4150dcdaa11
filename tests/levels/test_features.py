"""The hand-crafted features against librosa, and the layers under them against PyTorch."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

from ser_plugins.levels import Features, Mfcc, Sequences, Spectrogram
from ser_plugins.levels.recurrent import Bidirectional
from ser_plugins.levels.standardizer import Standardizer


@pytest.mark.parametrize(("name", "extractor"), [("mfcc", Mfcc), ("spectrogram", Spectrogram)])
def test_every_13th_frame_is_librosas(name, extractor):
    with np.load(Path(__file__).with_name("librosa.npz")) as stored:  # by make_librosa.py
        frames = extractor()(torch.tensor(stored["pcm"]) / 2**15).frames
        assert len(frames) == 300
        np.testing.assert_allclose(frames[::13], stored[name], atol=0.01)


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
def test_bidirectional_equals_a_packed_batch(cell):
    ours, reference = Bidirectional(cell, 3, 4, 2, 0.0), cell(3, 4, 2, bidirectional=True)
    for suffix, cells in (("", ours.forwards), ("_reverse", ours.backwards)):
        for layer, source in enumerate(cells):
            for name, weight in source.named_parameters():
                getattr(reference, f"{name[:-1]}{layer}{suffix}").data = weight.data
    items = [torch.randn(length, 3) for length in (9, 4, 1)]
    expected, _ = pad_packed_sequence(reference(pack_sequence(items))[0], batch_first=True)
    output = ours(Sequences.stack([Features(item) for item in items]))
    torch.testing.assert_close(output.zero_padded(), expected)


def test_a_batch_is_wholly_on_its_frames_device():
    batch = Sequences.stack([Features(torch.zeros(3, 2, device="meta"))])
    assert {tensor.device.type for tensor in vars(batch).values()} == {"meta"}


def test_standardizer_learns_from_real_frames_across_batches():
    items = [5 * torch.randn(length, 3) + length for length in (20, 3, 11, 7)]
    standardizer = Standardizer(3)
    for batch in (items[:2], items[2:]):
        standardizer.observe(Sequences.stack([Features(item) for item in batch]))
    deviation, mean = torch.std_mean(standardizer(torch.cat(items)), dim=0, correction=0)
    torch.testing.assert_close(mean, torch.zeros(3))
    torch.testing.assert_close(deviation, torch.ones(3))
