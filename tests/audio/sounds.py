"""Sounds and files for tests to read."""

import av
import numpy as np
import soundfile

from ser_plugins.audio import stream_audio

RATE = 16_000


def voice(seconds=1.0, rate=RATE, pitch=150.0):
    """Three syllables a second of a gliding tone with harmonics, alike at any rate."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * pitch * (time + 0.02 * np.sin(1.7 * time))
    harmonics = sum(np.sin(k * phase) / k for k in range(1, 7))
    return (0.25 * harmonics * np.sin(3 * np.pi * time) ** 2).astype(np.float32)


def phrase(seconds=1.3, seed=0, pitch=120):
    """Made-up syllables with moving formants and hissed consonants, which pass for speech."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * RATE)) / RATE
    syllables = np.cumsum([0, *random.uniform(0.14, 0.26, round(seconds / 0.14))])

    def glide(lowest, highest):
        return np.interp(time, syllables, random.uniform(lowest, highest, len(syllables)))

    hertz = pitch * glide(0.85, 1.25)
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    formants = glide(300, 800), glide(900, 2100), glide(2300, 2900)
    vowels = np.zeros(len(time))
    for k in range(1, 3500 // pitch):
        gain = np.prod([f**2 / (f**2 - (k * hertz) ** 2 + 100j * k * hertz) for f in formants], 0)
        vowels += np.imag(gain * np.exp(1j * k * phase)) / k
    opening = np.sin(np.pi * np.interp(time, syllables, np.arange(len(syllables)))) ** 2
    hiss = np.diff(random.normal(size=len(time) + 1)) * (1 - opening) ** 6 * glide(-1, 1).clip(0)
    sound = vowels / np.abs(vowels).max() * opening**0.7 + 0.1 * hiss
    return (0.5 * sound * np.minimum(np.minimum(time, time[::-1]) / 0.03, 1)).astype(np.float32)


def talk(phrases=3, pause=1.0):
    """Phrases between pauses, and each one's times."""
    parts, spans, time = [np.zeros(round(pause * RATE), np.float32)], [], pause
    for seed in range(phrases):
        parts += [spoken := phrase(1.1 + seed % 4 / 10, seed), parts[0]]
        spans.append((time, time + len(spoken) / RATE))
        time = spans[-1][1] + pause
    return np.concatenate(parts), spans


def ring(seconds=4):
    """A ringback tone: one second on, two off."""
    time = np.arange(seconds * RATE) / RATE
    tones = np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 480 * time)
    return (0.4 * tones * (time % 3 < 1)).astype(np.float32)


def music(seconds=4):
    """Plucked chords, four to a second."""
    time = np.arange(seconds * RATE) / RATE
    notes = np.random.default_rng(0).integers(-12, 12, 4 * seconds).repeat(RATE // 4)
    phase = 2 * np.pi * 262 * 2 ** (notes / 12) * time
    chords = sum(np.sin(k * step * phase) / k**2 for k in (1, 2, 3) for step in (1, 1.26, 1.5))
    return (0.2 * chords * np.exp(-8 * (time % 0.25))).astype(np.float32)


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
