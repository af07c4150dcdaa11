# /// script
# dependencies = ["librosa"]
# ///
"""`uv run` this to write librosa.npz. librosa is no test dependency: its Numba holds NumPy back."""

from pathlib import Path

import librosa
import numpy as np

time = np.arange(48_000) / 16_000
chirp = np.sin(2 * np.pi * 150 * time * (1 + 4 * time)) * np.sin(np.pi * time) ** 2
noise = np.random.default_rng(0).normal(size=len(time))
pcm = (8000 * chirp + 100 * noise).astype(np.int16) * (time < 2.5)
segment = (pcm / 2**15).astype(np.float32)
mfcc = librosa.feature.mfcc(y=segment, sr=16_000, n_mfcc=40, hop_length=160, htk=True)
spectrum = librosa.stft(segment, n_fft=800, hop_length=160, win_length=640, window="hamming")
spectrogram = librosa.amplitude_to_db(np.abs(spectrum[:200, :300]))
np.savez_compressed(
    Path(__file__).with_name("librosa.npz"),
    pcm=pcm,
    mfcc=mfcc.T[:300:13],
    spectrogram=spectrogram.T[::13],
)
