import csv
import json
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import pytest

from ser_plugins.audio.phrases import Phrase
from ser_plugins.errors import DataError
from ser_plugins.inference.rttm import read_rttm
from ser_plugins.inference.speakers import Turn, speaker_spans, split_by_speaker
from ser_plugins.inference.timeline import phrases_of
from tests.audio.sounds import RATE, write


def rttm(path, *turns):
    lines = ["SPEAKER {} {} {} {} <NA> <NA> {} <NA> <NA>\n".format(*turn) for turn in turns]
    path = Path(path)
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def test_a_phrase_is_cut_wherever_its_speakers_change():
    samples = np.arange(8 * RATE)
    turns = [(5, 7, "B"), (1.2, 2, "A"), (2.1, 4, "A"), (3, 5, "B"), (6.9, 7.5, "A")]
    parts = list(split_by_speaker([Phrase(1, 9, samples)], speaker_spans(turns)))
    assert [(p.start, p.end, p.speaker) for p in parts] == [
        (1.2, 3, "A"),  # less the margin before it, and over a short gap
        (3, 4, "A+B"),
        (4, 6.9, "B"),
        (7, 7.5, "A"),  # after an overlap too short to label
        (7.5, 9, None),
    ]
    for part in parts:
        first, last = (round((edge - 1) * RATE) for edge in (part.start, part.end))
        assert np.array_equal(part.samples, samples[first:last])


def test_smoothing_stays_within_a_speaker(model, calls):
    def angry(*speakers):
        turns = zip((0, 2.6), (2.6, 6), speakers, strict=True)
        return [s.scores["angry"] for s in model.timeline(calls[-1], speakers=turns, smoothing=9)]

    alone = [s.scores["angry"] for s in model.timeline(calls[-1], smoothing=0)]
    assert angry(0, 1) == alone
    assert angry(0, 0) == pytest.approx([np.mean(alone)] * 2, abs=0.05)


def test_turns_do_not_wait_for_the_end_of_the_recording(speech):
    phrases = phrases_of({None: repeat(speech)}, [(0, 6, "A"), (6, 1e6, "B")])
    assert [phrase.speaker for phrase in islice(phrases, 4)] == ["A", "A", "B", "B"]


@pytest.mark.parametrize("turn", [(1, 2), (2, 1, "A"), ("A", 1, 2), (0, float("nan"), "A"), 3])
def test_a_bad_turn_is_refused_at_once(model, speech, turn):
    with pytest.raises(DataError, match="turn"):
        model.timeline(speech, RATE, speakers=[turn])


def test_a_recording_with_no_turns_is_an_error_row(ser, model, calls):
    turns = rttm("t.rttm", ("a", 1, 0, 2.6, "=Zoé"), ("other", 1, 0, 1, "B"))
    status, out, err = ser("predict", calls[0], calls[-1], "--speakers", turns, "--format", "csv")
    rows = list(csv.DictReader(out.splitlines()))
    assert [row["speaker"] for row in rows] == ["'=Zoé", "", ""]
    assert (status, "e.wav: no speakers' turns" in rows[2]["error"]) == (1, True)
    assert "recordings that are not given: 1" in err
    table = ser("predict", calls[0], "--speakers", turns)[1].splitlines()
    assert ("=Zoé" in table[0], "(no turn)" in table[1]) == (True, True)


@pytest.mark.parametrize(
    ("channels", "speakers"),
    [((1, 1), ["A+B"] * 4), ((1, 2), ["A", "B"] * 2), ((0, 1), ["A", "B"] * 2)],
)
def test_turns_keep_to_their_channel_if_channels_differ(
    ser, model, speech, tmp_path, channels, speakers
):
    call = write(tmp_path / "call.wav", np.stack([speech, speech], 1))
    lines = [("call", channel, 0, 6, name) for channel, name in zip(channels, "AB", strict=True)]
    turns = rttm(tmp_path / "t.rttm", *lines)
    _, out, _ = ser("predict", call, "--speakers", turns, "--per-channel", "--format", "jsonl")
    rows = list(map(json.loads, out.splitlines()))
    assert [(r["channel"], r["speaker"]) for r in rows] == [*zip([1, 2] * 2, speakers, strict=True)]


def test_a_folder_is_matched_by_id_by_file_name_and_by_subfolder(tmp_path):
    rttm(tmp_path / "all.rttm", ("my_call", 1, 1, 2, "A"), ("b.mp3", 1, 1, 2, "B"))
    rttm(tmp_path / "c.rttm", ("waveform", 1, 1, 2, "C"))
    rttm(tmp_path / "may/x.rttm", ("x", 1, 1, 2, "May"))
    rttm(tmp_path / "june/x.rttm", ("x", 1, 1, 2, "June"))
    (tmp_path / "silent.rttm").write_text(";; a comment\nSPKR-INFO silent 1 <NA>\n")
    names = ["my call.wav", "b.mp3", "c.wav", "in/may/x.wav", "in/june/x.wav"]
    found = read_rttm(tmp_path, [*names, "silent.wav", "absent.wav"])
    speakers = zip(names, ["A", "B", "C", "May", "June"], strict=True)
    assert found == {Path(n): [Turn(1, 3, s)] for n, s in speakers} | {Path("silent.wav"): []}
    with pytest.raises(DataError, match="both have turns"):
        read_rttm(tmp_path, ["x.wav"])
    with pytest.raises(DataError, match="could be those of"):
        read_rttm(tmp_path, ["one/c.wav", "two/c.wav"])
    with pytest.raises(DataError, match="no turns for any"):
        read_rttm(tmp_path, ["absent.wav"])


@pytest.mark.parametrize(
    "turn",
    [
        ("a", 1, "1,5", 1, "A"),
        ("a", 1, 2, -1, "A"),
        ("a", 1, 0, 1, "Ann Lee"),
        ("a b", 1, 0, 1, "A"),
        ("a", 1, 0, 1, "<NA>"),
    ],
)
def test_a_bad_line_is_named(tmp_path, turn):
    with pytest.raises(DataError, match=r"t\.rttm, line 2: "):
        read_rttm(rttm(tmp_path / "t.rttm", ("a", 1, 0, 1, "A"), turn), ["a.wav"])
