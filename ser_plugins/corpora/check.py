"""Decoding every clip before any work depends on it."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from ser_plugins.audio import SAMPLE_RATE, find_speech, stream_audio
from ser_plugins.audio.samples import join
from ser_plugins.corpora.fingerprints import take_fingerprint
from ser_plugins.corpora.records import SECOND_COPY, Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.vocabulary import caseless
from ser_plugins.errors import AudioError

MAX_CLIP_SECONDS = 600
_FULL_SCALE, _CLIPPED_SHARE = 0.99, 0.001


@dataclass
class Findings:
    """What the check has found. It holds no audio."""

    clips: list[Clip] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    clipped: set[str] = field(default_factory=set)  # Digests.

    def forgive_faults(self) -> None:
        self.left_out += [LeftOut(fault.path, fault.reason) for fault in self.faults]
        self.faults = []

    def add(self, other: "Findings", keep_own_copies: bool) -> None:
        """Take in another source's findings, its clips in a fixed order and each only once."""
        self.left_out += other.left_out
        self.faults += other.faults
        self.clipped |= other.clipped
        seen = set(map(_content, self.clips))
        for clip in sorted(other.clips, key=_order):
            if _content(clip) in seen:
                self.left_out.append(LeftOut(clip.path, SECOND_COPY))
                continue
            self.clips.append(clip)
            if not keep_own_copies:
                seen.add(_content(clip))


def check(entries: Iterable[Entry]) -> Findings:
    """Sort entries into usable clips, with digests, duration and fingerprint, and the rest."""
    from tqdm import tqdm

    findings, digest_file = Findings(), cache(_digest_file)
    for entry in tqdm(list(entries), "Checking audio", disable=None, leave=False, delay=1):
        match _check_clip(entry, findings, digest_file) if isinstance(entry, Clip) else entry:
            case Clip() as clip:
                findings.clips.append(clip)
            case LeftOut() as left_out:
                findings.left_out.append(left_out)
            case Fault() as fault:
                findings.faults.append(fault)
    return findings


def _check_clip(clip: Clip, findings: Findings, digest_file: Callable[[Path], str]) -> Entry:
    try:
        stream = stream_audio(clip.path, clip.start, clip.end, channel=clip.channel)
        samples = _read(stream)
    except AudioError as error:
        return Fault(clip.path, str(error).removeprefix(f"{clip.path}: "), clip.origin)
    if not len(samples) or not np.ptp(samples):
        return LeftOut(clip.path, "silent")
    digest = hashlib.sha256(samples.tobytes()).hexdigest()[:32]
    if np.mean(np.abs(samples) >= _FULL_SCALE) > _CLIPPED_SHARE:
        findings.clipped.add(digest)
    return replace(
        clip,
        digest=digest,
        duration=len(samples) / SAMPLE_RATE,
        speech_seconds=find_speech(samples).seconds,
        warning=stream.warning,
        file_digest=digest_file(clip.path),
        fingerprint=take_fingerprint(samples),
    )


def _digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _read(stream: Iterable[np.ndarray]) -> np.ndarray:
    blocks, length = [], 0
    for block in stream:
        blocks.append(block)
        if (length := length + len(block)) > MAX_CLIP_SECONDS * SAMPLE_RATE:
            raise AudioError(
                f"is past the limit of {MAX_CLIP_SECONDS} s for one labelled clip: "
                "list its stretches in a manifest, with start and end"
            )
    return join(blocks)


def _content(clip: Clip) -> tuple[object, ...]:
    speaker = caseless(clip.speaker or "")
    return clip.digest, caseless(clip.label), speaker, clip.split, clip.ratings, clip.votes


def _order(clip: Clip) -> tuple[str, float, str]:
    return str(clip.path), clip.start or 0.0, repr((_content(clip), clip.end, clip.gender))
