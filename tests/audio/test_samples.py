import numpy as np
import pytest

from ser_plugins.audio import from_samples, read_audio
from ser_plugins.errors import AudioError
from tests.audio.sounds import voice, write

STEREO = (np.stack([voice(1, 44_100), voice(1, 44_100, 220)], axis=1) * 2**15).astype(np.int16)


@pytest.mark.parametrize(
    "samples",
    [STEREO, STEREO.T, STEREO.T[None], STEREO.tolist(), STEREO / 2**15, STEREO.astype("i4") << 16],
    ids=["time first", "channels first", "batch of one", "list", "float", "32-bit"],
)
def test_an_array_gives_the_result_of_the_file(tmp_path, samples):
    result = from_samples(samples, 44_100)
    assert result.dtype == np.float32
    expected = read_audio(write(tmp_path / "a.wav", STEREO, 44_100))
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_unsigned_samples_are_centred():
    assert from_samples(np.array([0, 128, 192], np.uint8), 16_000).tolist() == [-1, 0, 0.5]


def test_tensors():
    import torch

    for tensor in (
        torch.tensor([[0.5, -0.25, 0]], requires_grad=True),
        torch.tensor([0.5, -0.25, 0], dtype=torch.bfloat16),
        torch.tensor([16384, -8192, 0], dtype=torch.int16),
    ):
        assert from_samples(tensor, 16_000).tolist() == [0.5, -0.25, 0]


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        ([], 16_000, "no samples"),
        ([0.0, np.inf], 16_000, "NaN or infinite"),
        ([[0.0, 1.0], [0.0]], 16_000, "differ in length"),
        (b"RIFF", 16_000, "real numbers"),
        (np.zeros((2, 2, 100)), 16_000, "shape"),
        (np.zeros((40, 100)), 16_000, "40 channels"),
        ([0.0], 16, "16 Hz"),
        ([0.0], None, "must be a number"),
    ],
)
def test_faults_are_named(samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        from_samples(samples, rate)
