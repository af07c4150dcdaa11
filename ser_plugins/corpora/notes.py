"""What a reader of the scores must know about the data. No note names a path or a speaker."""

from collections import Counter
from collections.abc import Iterator

from ser_plugins.corpora.check import Findings
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.records import Clip, Entry, Fault

SYNTHETIC = (
    "The demo corpus is synthetic: its scores show that the pipeline runs, "
    "and say nothing about real speech."
)


def corpus_notes(corpus: Corpus, entries: list[Entry]) -> Iterator[str]:
    if corpus.synthetic:
        yield SYNTHETIC
    found = sum(bool(e.label) if isinstance(e, Clip) else isinstance(e, Fault) for e in entries)
    if corpus.size and found != corpus.size:
        yield (
            f"The folder holds {found:,} labelled clips of {corpus.name}, and the whole corpus "
            f"{corpus.size:,}: scores are not comparable with published ones."
        )


def clip_notes(findings: Findings) -> Iterator[str]:
    clips = findings.clips
    yield from _speaker_notes(clips)
    yield from _gender_notes(clips)
    yield from _rater_notes(clips)
    if speechless := sum(not clip.speech_seconds for clip in clips):
        yield f"No speech was detected in {_some(speechless, clips)}. They are kept, as labelled."
    if damaged := sum(bool(clip.warning) for clip in clips):
        yield (
            f"The audio is damaged in {_some(damaged, clips)}. What can be decoded is used, "
            "and `ser inspect` lists them."
        )
    labels_by_audio = Counter(digest for digest, _ in {(c.digest, c.label) for c in clips})
    if disputed := sum(labels_by_audio[clip.digest] > 1 for clip in clips):
        yield f"The same audio has more than one label in {_some(disputed, clips)}. All are kept."


def _rater_notes(clips: list[Clip]) -> Iterator[str]:
    if ties := sum(bool(clip.votes) and not clip.label for clip in clips):
        yield f"The raters' votes tie in {_some(ties, clips)}, which have no majority label."
    if losers := {name for clip in clips for name in clip.votes} - {c.label for c in clips}:
        yield f"Labels that have votes but never a majority, and so are no class: {len(losers):,}."
    if any(c.label for c in clips) and (count := sum(not (c.label or c.votes) for c in clips)):
        yield f"There is no label for {_some(count, clips)}. Their ratings are used."
    for name in sorted({name for clip in clips for name in clip.ratings}):
        if unrated := sum(name not in clip.ratings for clip in clips):
            yield f"There is no {name} rating for {_some(unrated, clips)}."
        if len({clip.corpus for clip in clips if name in clip.ratings}) > 1:
            yield f"The {name} ratings of several sources are taken to be on one scale."


def _speaker_notes(clips: list[Clip]) -> Iterator[str]:
    if unknown := sum(not clip.speaker for clip in clips):
        yield (
            f"There is no speaker information for {_some(unknown, clips)}, so the score is not "
            "speaker-independent: expect a lower one on new voices."
        )
    if local := sum(clip.speaker != clip.known_speaker for clip in clips):
        yield (
            f"Speakers are told apart only within a recording in {_some(local, clips)}, so the "
            "score is not speaker-independent: one person may be in several recordings."
        )


def _gender_notes(clips: list[Clip]) -> Iterator[str]:
    genders = {clip.gender for clip in clips}
    if None in genders:
        unknown = sum(not clip.gender for clip in clips)
        yield f"There is no gender (female or male) for {_some(unknown, clips)}."
    elif len(genders) == 1:
        yield f"One gender only: every speaker is {genders.pop()}, and other voices are untested."


def _some(count: int, clips: list[Clip]) -> str:
    return "the clips" if count == len(clips) else f"{count:,} of {len(clips):,} clips"
