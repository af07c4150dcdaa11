"""Sounds and files for tests to read."""

import av
import numpy as np
import soundfile

from ser_plugins.audio import stream_audio
from ser_plugins.corpora import demo

RATE = 16_000


def voice(seconds=1.0, rate=RATE, pitch=150.0):
    """Three syllables a second of a gliding tone with harmonics, alike at any rate."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * pitch * (time + 0.02 * np.sin(1.7 * time))
    harmonics = sum(np.sin(k * phase) / k for k in range(1, 7))
    return (0.25 * harmonics * np.sin(3 * np.pi * time) ** 2).astype(np.float32)


def talk(phrases=3, pause=1.0):
    """Synthetic phrases that Silero takes for speech, between pauses, and each one's times."""
    random = np.random.default_rng(0)
    parts, spans, time = [np.zeros(round(pause * RATE))], [], pause
    for _ in range(phrases):
        phrase = demo._utterance(110, demo._MANNERS["angry"], random) / 2
        parts += [phrase, parts[0]]
        spans.append((time, time + len(phrase) / RATE))
        time = spans[-1][1] + pause
    return np.concatenate(parts).astype(np.float32), spans


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, codec, samples, rate=48_000, video=False, layout="mono"):
    """Write `[channels, time]` with FFmpeg. With no codec, there is no sound track."""
    return record(path, codec, [{0: samples}] if codec else [], rate, int(video), layout)


def record(path, codec, tracks, rate=48_000, video=0, layout="mono", defaults=(), **options):
    """Write sound tracks, each as `{start in seconds: samples}`, and `video` seconds of picture."""
    with av.open(str(path), "w", options=options) as container:
        picture = video and container.add_stream("mpeg4", rate=25, width=32, height=32)
        sounds = [container.add_stream(codec, rate=rate, layout=layout) for _ in tracks]
        for number in defaults:
            sounds[number - 1].disposition = av.stream.Disposition.default
        if picture:
            for _ in range(25 * video):
                container.mux(picture.encode(av.VideoFrame(32, 32, "yuv420p")))
            container.mux(picture.encode())
        for sound, parts in zip(sounds, tracks, strict=True):
            joined = np.concatenate([np.atleast_2d(part) for part in parts.values()], axis=1)
            packed = np.ascontiguousarray(joined.T).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
            frame.rate, frame.pts = rate, 0
            begins = np.cumsum([0, *(np.shape(part)[-1] / rate for part in parts.values())])
            for packet in sound.encode(frame) + sound.encode():
                part = np.searchsorted(begins[1:-1], float(packet.pts * packet.time_base), "right")
                delay = round((list(parts)[part] - begins[part]) / float(packet.time_base))
                packet.pts, packet.dts = packet.pts + delay, packet.dts + delay
                container.mux(packet)
    return path


def heard(path, *stretch, **options):
    """A file's samples, and its warning."""
    stream = stream_audio(path, *stretch, **options)
    return np.concatenate(list(stream)), stream.warning


def error_level(samples, reference):
    """The difference between two signals, in decibels of the second."""
    length = min(len(samples), len(reference))
    error = np.square(samples[:length] - reference[:length]).sum()
    return 10 * np.log10(error / np.square(reference).sum() + 1e-20)
