"""Any file or array as mono 16 kHz samples. Importing this package does not import torch."""

from ser_plugins.audio.decoding import (
    AudioStream,
    read_audio,
    read_header,
    sample_rate_of,
    stream_audio,
)
from ser_plugins.audio.files import find_audio
from ser_plugins.audio.samples import SAMPLE_RATE, from_samples
from ser_plugins.audio.sources import Source, is_encoded, rereadable
from ser_plugins.audio.speech import find_speech, has_speech
from ser_plugins.audio.streams import passages

__all__ = [
    "SAMPLE_RATE",
    "AudioStream",
    "Source",
    "find_audio",
    "find_speech",
    "from_samples",
    "has_speech",
    "is_encoded",
    "passages",
    "read_audio",
    "read_header",
    "rereadable",
    "sample_rate_of",
    "stream_audio",
]
