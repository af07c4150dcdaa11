"""The MFCC level: cepstral coefficients through a BiLSTM."""

from torch import nn
from torch.nn.functional import pad
from torchaudio.transforms import MFCC

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.levels.base import BatchExtractor, Level
from ser_plugins.levels.recurrent import Bidirectional
from ser_plugins.levels.sequences import Sequences
from ser_plugins.levels.spectra import decibels, power_spectra
from ser_plugins.levels.standardizer import Standardizer


class Mfcc(BatchExtractor):
    """`librosa.feature.mfcc(htk=True)` at 100 frames a second: [time, coefficients]."""

    def __init__(self, coefficients: int = 40, fft_size: int = 2048, mel_bands: int = 128) -> None:
        super().__init__()
        mel = {
            "n_fft": fft_size,
            "n_mels": mel_bands,
            "hop_length": SAMPLE_RATE // 100,
            "mel_scale": "htk",
            "norm": "slaney",
            "pad_mode": "constant",
        }
        self.transform = MFCC(SAMPLE_RATE, coefficients, melkwargs=mel)

    def forward_batch(self, waveforms: Sequences) -> Sequences:
        # Only the transform's filters are used: its own forward takes one peak for the whole batch.
        mel = self.transform.MelSpectrogram
        power = power_spectra(waveforms, mel.spectrogram.window, mel.n_fft, mel.hop_length)
        bands = decibels(power.with_frames(power.frames @ mel.mel_scale.fb))
        # Centred framing adds a last frame; without it, 3 s give the paper's 300.
        return bands.with_frames(bands.frames @ self.transform.dct_mat).shortened()


class MfccLevel(Level):
    """MFCCs through a bidirectional LSTM.

    Args:
        stack: Frames joined into one LSTM step, which divides its cost by as much.
        standardize: Scale each coefficient by its spread among the training speakers.
    """

    def __init__(
        self,
        coefficients: int = 40,
        fft_size: int = 2048,
        mel_bands: int = 128,
        hidden: int = 256,
        layers: int = 2,
        dropout: float = 0.5,
        stack: int = 1,
        standardize: bool = False,
    ) -> None:
        super().__init__(Mfcc(coefficients, fft_size, mel_bands), width=2 * hidden)
        self.stack = stack
        self.standardize = standardize
        self.standardizer = Standardizer(coefficients)
        self.lstm = Bidirectional(nn.LSTM, stack * coefficients, hidden, layers, dropout)

    def observe(self, features: Sequences) -> None:
        if self.standardize:
            self.standardizer.observe(features)

    def forward(self, features: Sequences) -> Sequences:
        frames = features.with_frames(self.standardizer(features.frames)).zero_padded()
        frames = pad(frames, (0, 0, 0, -frames.shape[1] % self.stack))
        steps = frames.unflatten(1, (-1, self.stack)).flatten(2)
        return self.lstm(features.with_frames(steps, stride=self.stack))
