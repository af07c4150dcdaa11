import csv
import json
import tracemalloc
from itertools import islice, repeat

import numpy as np
import pytest
import soundfile
import webvtt
from praatio import textgrid as praat

from ser_plugins.audio import read_audio
from ser_plugins.audio.phrases import find_phrases
from ser_plugins.cli.plot import plot_timeline
from ser_plugins.errors import AudioError, SettingsError
from ser_plugins.inference import Prediction, annotations
from ser_plugins.inference.timeline import Stretch, label_phrases, smooth
from tests.audio.sounds import RATE, encode, record, ring, talk, write

AWKWARD = '<b>"é" --> $\\x$ &\n\nmore'


def stretch(start, end, a, channel=None):
    verdict = Prediction.of({"a": a, "b": 1 - a})
    return Stretch(
        verdict.label, verdict.scores, {"m": verdict}, start=start, end=end, channel=channel
    )


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Three phrases on the left, and one on the right that overlaps the second."""
    left, right = talk()[0], talk(1)[0]
    right = np.pad(right, (3 * RATE, len(left) - len(right) - 3 * RATE))
    return write(tmp_path_factory.mktemp("call") / "call.wav", np.stack([left, right], 1))


def test_each_stretch_scores_as_that_part_of_the_file_does(classifier, tmp_path):
    samples, spans = talk()
    path = encode(tmp_path / "talk.mp3", "libmp3lame", samples, RATE)
    stretches, decoded = list(classifier.timeline(path, smoothing=0)), read_audio(path)
    assert [s.start for s in stretches] == pytest.approx([start for start, _ in spans], abs=0.3)
    for s in stretches:
        alone = classifier.predict(decoded[round(s.start * RATE) : round(s.end * RATE)], RATE)
        assert (s.label, s.scores) == (alone.label, pytest.approx(alone.scores, abs=1e-4))


def test_each_channel_is_heard_as_if_alone(classifier, call):
    samples, _ = soundfile.read(call)
    both = list(classifier.timeline(call, per_channel=True))
    assert [s.channel for s in both] == [1, 1, 2, 1]
    assert both == list(classifier.timeline(samples, RATE, per_channel=True))
    left = [pytest.approx(s.scores, abs=1e-4) for s in classifier.timeline(samples[:, 0], RATE)]
    assert [s.scores for s in both if s.channel == 1] == left


@pytest.mark.parametrize("form", ["table", "csv", "jsonl", "vtt", "textgrid"])
def test_every_format_says_what_is_missing(ser, run, classifier, tmp_path, form):
    whole = write(tmp_path / "whole.wav", talk(2)[0]).read_bytes()
    (cut := tmp_path / "cut.wav").write_bytes(whole[:-RATE])
    first, last = classifier.timeline(cut)
    assert first.warning is None and "0.5 s of 5.3 s are missing" in last.warning
    for timeline in (["--timeline"], []):
        status, out, _ = ser("predict", "--model", run.model, cut, "--format", form, *timeline)
        assert (status, out.count(last.warning)) == (0, 1)


def test_damage_is_told_even_without_speech(ser, run, tmp_path):
    cut = write(tmp_path / "cut.wav", ring())
    cut.write_bytes(cut.read_bytes()[:-RATE])
    status, out, err = ser("predict", "--model", run.model, cut, "--timeline")
    assert (status, out) == (0, "")
    assert f"Warning: {cut}: the file is cut off" in err and "no speech" in err


def test_a_late_start_keeps_the_players_clock(classifier, tmp_path):
    path = record(tmp_path / "late.mkv", "flac", [{8: talk(1)[0]}], RATE, video=12)
    (stretch,) = classifier.timeline(path.read_bytes())
    assert stretch.start == pytest.approx(9, abs=0.3)
    alone = classifier.predict(path, start=stretch.start, end=stretch.end)
    assert alone.scores == pytest.approx(stretch.scores, abs=1e-3)


def test_bad_input_is_named(classifier, call):
    with pytest.raises(AudioError, match="need their rate"):
        classifier.timeline(np.zeros(RATE))
    with pytest.raises(AudioError, match=r"absent\.wav"):
        classifier.timeline("absent.wav")
    with pytest.raises(SettingsError, match="smoothing"):
        list(classifier.timeline(call, smoothing=float("nan")))


def test_only_a_short_stretch_leans_and_only_on_near_speech_of_its_channel():
    stretches = [
        stretch(0, 3, 1.0, channel=1),
        stretch(3, 6, 0.0, channel=2),
        stretch(3.5, 4, 0.2, channel=1),  # reaches 1.5 s each way
        stretch(5, 8, 0.6, channel=1),
        stretch(20, 20.5, 0.0, channel=1),
    ]
    smoothed = list(smooth(stretches, 2, threshold=0.65))
    expected = [1, 0, (1 * 1.0 + 0.5 * 0.2 + 0.5 * 0.6) / 2, 0.6, 0]
    assert [s.scores["a"] for s in smoothed] == pytest.approx(expected)
    assert [s.label for s in smoothed] == ["a", "b", "a", "unsure", "b"]
    assert [s.members["m"].scores["a"] for s in smoothed] == pytest.approx(expected)
    assert list(smooth(stretches, 0, threshold=0)) == stretches


def test_an_endless_recording_is_labelled_in_flat_memory(classifier):
    phrases = find_phrases(repeat(talk(1)[0]))
    stretches = smooth(label_phrases(phrases, lambda c: classifier.predict_many(c, RATE)), 2, 0)
    next(stretches)
    tracemalloc.start()
    held = [tracemalloc.get_traced_memory()[0] for _ in islice(stretches, 40)]
    tracemalloc.stop()
    assert min(held[30:]) - max(held[:20]) < 500_000  # The audio in between takes 2 MB or more.


def test_the_formats_agree_when_read_by_other_programs(ser, run, classifier, call, tmp_path):
    def printed(format):
        status, out, _ = ser(
            "predict", "--model", run.model, call, "--per-channel", "--format", format
        )
        assert status == 0
        (tmp_path / format).write_text(out, newline="")
        return out.splitlines()

    stretches = list(classifier.timeline(call, per_channel=True))
    expected = [(s.start, s.end, s.channel, s.label) for s in stretches]

    rows = list(map(json.loads, printed("jsonl")))
    assert list(rows[0]) == ["path", "start", "end", "channel", "label", "scores", "unfamiliar"]
    assert [tuple(row.values())[1:5] for row in rows] == expected
    rows = list(csv.DictReader(printed("csv")))
    assert [
        (float(r["start"]), float(r["end"]), int(r["channel"]), r["label"]) for r in rows
    ] == expected

    table, _ = [line.split() for line in printed("table")], printed("vtt")
    cues = [
        [cue.start, cue.end, *cue.voice.split(), cue.text] for cue in webvtt.read(tmp_path / "vtt")
    ]
    assert cues == [line[:5] for line in table]
    assert [float(cue[0][-6:]) for cue in cues] == [s.start for s in stretches]

    printed("textgrid")
    grid = praat.openTextgrid(tmp_path / "textgrid", False, reportingMode="error")
    assert grid.maxTimestamp == len(read_audio(call)) / RATE
    tiers = enumerate(map(grid.getTier, ("channel 1", "channel 2")), 1)
    assert sorted((a, b, n, text) for n, tier in tiers for a, b, text in tier.entries) == expected


def test_a_label_stays_text(call, tmp_path):
    stretches = [Stretch(AWKWARD, {AWKWARD: 1.0}, start=3599.9996, end=3601.0)]
    (cue,) = webvtt.from_string(annotations.webvtt(stretches))
    assert (cue.start, cue.raw_text) == ("01:00:00.000", '&lt;b&gt;"é" --&gt; $\\x$ &amp; more')
    (tmp_path / "grid").write_bytes(annotations.textgrid(stretches, 4000).encode())
    (tier,) = praat.openTextgrid(tmp_path / "grid", True).tiers
    assert [entry.label for entry in tier.entries] == ["", '<b>"é" --> $\\x$ & more', ""]
    plot_timeline(call, stretches, [AWKWARD]).savefig(tmp_path / "plot.svg")  # $\x$ is bad TeX


def test_the_plot_has_a_bar_for_each_probability(call):
    stretches = [stretch(1, 2, 0.8, channel=1), stretch(3, 4, 0.4, channel=2)]
    for panel, s in zip(plot_timeline(call, stretches, ["a", "b"]).axes, stretches, strict=True):
        lanes = [patch.get_data() for patch in panel.patches]
        heights = np.array([lane.values[1] - lane.baseline for lane in lanes])
        assert heights / heights.sum() == pytest.approx(list(s.scores.values()))
        assert lanes[0].edges[1:].tolist() == [s.start, s.end]


def test_a_timeline_goes_on_past_a_bad_file_and_notes_a_silent_one(ser, run, tmp_path):
    (tmp_path / "a.wav").write_text("no audio")
    silent = write(tmp_path / "b.wav", np.zeros(RATE))
    write(tmp_path / "c.wav", talk(1)[0])
    status, out, err = ser(
        "predict", "--model", run.model, tmp_path, "--timeline", "--format", "jsonl"
    )
    assert [list(json.loads(line)) for line in out.splitlines()] == [
        ["path", "error"],
        ["path", "start", "end", "label", "scores", "unfamiliar"],
    ]
    assert (status, f"no speech was found in {silent}" in err) == (1, True)

    status, _, err = ser("predict", "--model", run.model, tmp_path, "--format", "vtt")
    assert (status, "of one file, not of 3" in err) == (1, True)
    status, _, err = ser("predict", "--model", run.model, silent, "--plot", silent)
    assert (status, "ends in .png" in err, len(read_audio(silent))) == (1, True, RATE)
    plot = tmp_path / "new" / "plot.png"
    status, out, _ = ser("predict", "--model", run.model, silent, "--plot", plot, "--format", "vtt")
    assert (status, out, plot.read_bytes()[1:4]) == (0, "WEBVTT\n", b"PNG")


def test_real_speech_is_found_however_quiet(real_data):
    clips = [read_audio(path) for path in sorted((real_data / "emodb/wav").iterdir())[::60]]
    joined = np.concatenate([np.pad(clip, (0, RATE)) for clip in clips]) / 1000
    spoken = np.concatenate([np.pad(np.ones(len(clip), bool), (0, RATE)) for clip in clips])
    found = np.zeros_like(spoken)
    for phrase in find_phrases([joined]):
        found[round(phrase.start * RATE) : round(phrase.end * RATE)] = True
    assert found[spoken].mean() > 0.95
    assert found[~spoken].mean() < 0.3


def test_finding_speech_and_serving_import_no_torch(python, call):
    script = f"""
import sys
import ser_plugins.serving.app
from ser_plugins.inference.timeline import phrases_of, tracks_of
print(len(list(phrases_of(tracks_of({str(call)!r}, None, True)))), "torch" in sys.modules)
"""
    assert python("-c", script) == "4 False\n"
