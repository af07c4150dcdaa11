"""Many recordings in Python, and their summaries and picks."""

import csv
import io
import json
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import pytest

from ser_plugins.errors import AudioError, SettingsError
from ser_plugins.inference import Excerpt, Prediction
from ser_plugins.inference.picking import pick
from ser_plugins.inference.rows import as_rows
from ser_plugins.inference.summary import summarize
from ser_plugins.inference.timeline import Stretch
from tests.audio.sounds import RATE


def stretch(start, end, angry, **fields):
    found = Prediction.of({"angry": angry, "Neutral": 1 - angry}, threshold=0.55)
    return Stretch(found.label, found.scores, start=start, end=end, **fields)


@pytest.mark.parametrize("kind", [list, iter])
def test_results_and_errors_carry_their_path(model, calls, speech, kind):
    audios = [*calls, speech, Excerpt(calls[-1], 0, 2.5)]
    results = list(model.predict_many(kind(audios), RATE))
    assert [result.path for result in results] == [*map(str, calls), None, str(calls[-1])]
    assert isinstance(results[1], AudioError)
    assert results[-1] == model.predict(calls[-1], start=0, end=2.5) != results[4]
    assert model.predict(calls[0]).path == next(model.timeline(calls[0])).path == str(calls[0])


@pytest.mark.parametrize(
    ("method", "option"),
    [("predict_many", []), ("timelines", ["--timeline"]), ("summarize", ["--summary"])],
)
def test_flat_rows_are_those_of_the_csv(ser, model, calls, method, option):
    ser("predict", "calls", *option, "--output", "out.csv")
    written = csv.DictReader(io.StringIO(Path("out.csv").read_text(encoding="utf-8")))
    rows = list(as_rows(getattr(model, method)(calls)))
    assert {row["path"] for row in rows} == set(map(str, calls))
    assert [{k: str(v) for k, v in row.items() if v is not None} for row in rows] == [
        {k: v for k, v in row.items() if v} for row in written
    ]


def test_many_timelines_share_one_queue_and_equal_each_alone(model, calls):
    calm, (bad,), (silent,), *others = map(list, list(model.timelines(calls)))
    assert model.parallel_runs == 1
    assert [calm, *others] == [list(model.timeline(calls[n])) for n in (0, 3, 4)]
    assert (isinstance(bad, AudioError), silent.label) == (True, None)


def test_endless_silent_recordings_still_give_results(model):
    assert len(list(islice(model.timelines(repeat(np.zeros(RATE)), RATE), 3))) == 3


def test_a_summary_weighs_stretches_by_time():
    timeline = [
        stretch(0, 4, 0.01, speaker="B"),
        stretch(4, 5, 0.7, speaker="B", unfamiliar=True),
        stretch(5, 6, 0.1, speaker="A"),
        strongest := stretch(6, 8, 0.9, speaker="B"),
        stretch(8, 9, 0.5, speaker="B", warning="cut off"),  # unsure
    ]
    a, b = summarize(timeline)
    assert (a.speaker, a.seconds, a.strongest, a.warning) == ("A", 1, None, "cut off")
    assert (b.seconds, b.strongest, b.unfamiliar_share) == (8, strongest, 1 / 8)
    assert b.shares == {"angry": 3 / 8, "Neutral": 4 / 8}


def test_sorting_ranks_a_folder_and_keeps_silent_and_bad_files(ser, model, calls):
    status, out, _ = ser("predict", "calls", "--summary", "--sort", "Anger", "--format", "jsonl")
    rows = list(map(json.loads, out.splitlines()))
    assert [row["path"] for row in rows] == [str(calls[n]) for n in (3, 4, 0, 2, 1)]
    assert rows[1]["strongest"]["start"] == pytest.approx(3.1, abs=0.3)
    assert (status, rows[3]["seconds"], "error" in rows[4]) == (1, 0, True)
    header, calm = ser("predict", calls[0], "--summary")[1].splitlines()
    assert header.split()[1:4] == ["angry", "neutral", "unfamiliar"]
    assert calm.split()[1:] == ["0%", "100%", "0%", "-", str(calls[0])]
    assert "labels are angry, neutral" in ser("predict", "calls", "--summary", "--sort", "sad")[2]


def test_picks_are_uncertain_long_enough_and_unlike_each_other():
    def at(number, angry, embedding, seconds=3):
        return stretch(number, number + seconds, angry, embedding=np.array(embedding))

    stretches = [
        at(0, 0.6, [0, 1, 0]),
        at(1, 0.5, [1, 0, 0]),
        at(2, 0.51, [1, 0, 0]),  # like the last
        at(3, 0.99, [0, 0, 1]),  # certain
        at(4, 0.5, [0, 0, -1], seconds=0.4),
    ]
    assert [s.start for s in pick(stretches, 2)] == [0, 1]
    assert pick(stretches, 9) == stretches
    assert (
        len({s.start for s in pick([replace(stretches[1], start=n / 9) for n in range(4)], 3)}) == 3
    )
    with pytest.raises(SettingsError, match="embeddings=True"):
        pick([stretch(0, 1, 0.5)], 1)


def test_picks_are_made_over_all_the_recordings(ser, model, calls):
    _, out, _ = ser("predict", "calls", "--pick", 2, "--smoothing", 0, "--format", "jsonl")
    rows = list(map(json.loads, out.splitlines()))
    assert (sum("error" in row for row in rows), len(rows)) == (1, 3)
    ser("predict", "calls", "--pick", 2, "--smoothing", 0, "--format", "audacity", "--output", "o")
    lines = [line for file in Path("o").rglob("*.txt") for line in file.read_text().splitlines()]
    assert sorted(float(line.split()[0]) for line in lines) == sorted(
        row["start"] for row in rows if "start" in row
    )
