"""The audio that is timed: WAV files cut from a loop of any speech, however little."""

import wave
from pathlib import Path

RATE, WIDTH, HEADER = 16_000, 2, 44  # samples a second; bytes in a sample and in a WAV header
SHORT, SHORTEST, LONGEST, MOST_SPEECH = 3, 1, 12, 3600  # seconds
WARM_UP = 256  # clips that each side labels on a GPU before it is timed
GPU_EPOCHS = 3  # of fine-tuning, of which the first warms up
GOLDEN = (5**0.5 - 1) / 2
MANIFESTS = {"clips.csv": 800, "few.csv": 24}  # and how many clips each lists


def evenly(index: int) -> float:
    """Values from 0 to 1, of which any first few are spread evenly."""
    return (0.5 + index * GOLDEN) % 1


def seconds_of(path: Path) -> float:
    return (path.stat().st_size - HEADER) / WIDTH / RATE


def write_workloads(source: Path, folder: Path, count: int) -> None:
    """The speech in `source` joined, a short clip, `count` clips, and manifests of the first."""
    # Imported here, since the peer's process reads this module too.
    from ser_plugins.audio import find_audio, read_audio
    from ser_plugins.errors import DataError
    from ser_plugins.storage import atomic
    from ser_plugins.tables import write_csv

    speech = bytearray()
    for path in find_audio(source):
        if len(speech) < MOST_SPEECH * RATE * WIDTH:
            speech += (read_audio(path).clip(-1, 1) * 32767).astype("<i2").tobytes()
    if not speech:
        raise DataError(f"there is no audio in {source}")
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / "speech.pcm").write_bytes(speech)
        _write_cut(draft / "short.wav", speech, 0, SHORT)
        start, rows = 0.0, []
        for index in range(count):
            name, length = f"clip{index:06}.wav", SHORTEST * (LONGEST / SHORTEST) ** evenly(index)
            _write_cut(draft / name, speech, start, length)
            start += length
            # Made-up labels, which only keep a training loop busy.
            split = {1: "valid", 2: "test"}.get(index % 20, "train")
            rows.append({"path": name, "label": "abcd"[index % 7 % 4], "split": split})
        for manifest, size in MANIFESTS.items():
            with (draft / manifest).open("w", encoding="utf-8", newline="") as stream:
                write_csv(stream, rows[:size], [*rows[0]])


def write_recording(folder: Path, seconds: float) -> Path:
    _write_cut(folder / "long.wav", (folder / "speech.pcm").read_bytes(), 0, seconds)
    return folder / "long.wav"


def _write_cut(path: Path, speech: bytes | bytearray, start: float, seconds: float) -> None:
    place, left = WIDTH * round(start * RATE) % len(speech), WIDTH * round(seconds * RATE)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, WIDTH, RATE, 0, "NONE", ""))
        while left:
            file.writeframes(part := speech[place : place + left])
            place, left = 0, left - len(part)
