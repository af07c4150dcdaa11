import sys

import pytest

from recipes.benchmark.__main__ import main
from recipes.benchmark.parts import PEER_WAYS, Measurement, ways_of
from recipes.benchmark.processes import watch
from recipes.benchmark.report import TARGETS, report
from recipes.benchmark.results import read_results
from recipes.benchmark.workloads import seconds_of, write_recording, write_workloads
from ser_plugins.audio import SAMPLE_RATE, read_audio
from ser_plugins.errors import SerError
from tests.audio.sounds import talk, write


def test_both_sides_are_timed_on_the_same_clips(run, tiny_encoder, tmp_path, capsys, monkeypatch):
    # Each process takes seconds to start, so the peer goes only one of its ways.
    monkeypatch.setitem(PEER_WAYS, "many", {"batches": ("folder", "batches")})
    work = ["--work", str(tmp_path)]
    speech = write(tmp_path / "speech/a.wav", talk(1, pause=0.1)[0])
    main(
        [
            *("--data_folder", str(speech.parent), "--clips", "8", *work),
            *("--parts", "many", "--models", "peer", "fast", "--ways", "python", "--budget", "600"),
            *("--folder", f"peer={tiny_encoder}", f"fast={run.model}"),
        ]
    )
    printed = capsys.readouterr().out
    ((_, measured),) = read_results(tmp_path / "results.json").items()
    seconds = sum(map(seconds_of, tmp_path.glob("audio-*/clip*.wav")))
    assert {key: measurement.work for key, measurement in measured.items()} == pytest.approx(
        {"many/peer/batches": seconds, "many/fast/python": seconds}
    )
    assert "| Labelling, fast model, Python |" in printed
    main(work)
    assert capsys.readouterr().out == printed


def test_one_clip_gives_distinct_clips_of_mixed_lengths(demo, tmp_path):
    (tmp_path / "speech").mkdir()
    (tmp_path / "speech/a.wav").symlink_to(demo.clips[0].path)
    write_workloads(tmp_path / "speech", tmp_path / "audio", 40)
    clips = sorted(tmp_path.glob("audio/clip*.wav"))
    lengths = [len(read_audio(clip)) / SAMPLE_RATE for clip in clips]
    assert lengths == [*map(seconds_of, clips)]
    assert len(set(lengths)) == 40
    assert sum(lengths[:10]) / 10 == pytest.approx(sum(lengths) / 40, rel=0.1)
    assert len(read_audio(write_recording(tmp_path / "audio", 30))) == 30 * SAMPLE_RATE


def test_a_process_is_stopped_at_its_budget_and_a_failure_is_an_error(tmp_path):
    endless = watch([sys.executable, "-c", "while True: print('{}')"], tmp_path, {}, budget=0.01)
    assert endless.lines[-2][0] <= endless.lines[0][0] + 0.01 < endless.lines[-1][0]
    with pytest.raises(SerError, match="ZeroDivisionError"):
        watch([sys.executable, "-c", "print('{}'); 1 / 0"], tmp_path, {})


def test_targets_are_ratios_to_the_peers_fastest_fp32_way():
    measured = {
        "many/peer/python": Measurement(8, 2, 1),
        "many/peer/batches": Measurement(10, 2, 1),
        "many/peer/int8": Measurement(20, 2, 1),
        "many/fast/python": Measurement(40, 1, 1),
        "one/peer/python": Measurement(3, 1, 1, start=7),
        "one/fast/int8-command": Measurement(0, 0, 1, start=1),
        "train/peer/python": Measurement(0.001, 10, 1),
        "train/fast/cold": Measurement(1, 40, 1),
    }
    text = report("a test", measured)
    assert "| Labelling, fast model, Python | 8.00 | 7 | 12 | the must |" in text
    assert "in int8 | 7.00 | 8 | 15 | neither |" in text
    assert "fast model | 250 | 60 | 200 | the aim |" in text
    assert "GPU" not in text


def test_every_labelling_target_names_a_way_that_is_measured():
    keys = [key.split("/") for _, key, *_ in TARGETS if "train" not in key]
    assert all(way in ways_of(part, model) for part, model, way in keys)
