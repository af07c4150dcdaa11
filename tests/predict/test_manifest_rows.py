import json
from pathlib import Path

import numpy as np

from tests.audio.sounds import write


def test_every_row_of_a_table_with_no_labels_gets_a_row(ser, model, calls, speech):
    write(Path("calls/two.wav"), np.stack([0.4 * speech, 1.8 * speech], 1))
    Path("t.csv").write_text(
        "call;start_ms;end_ms;channel;split\n"
        "may/e.wav;3000;5000;;x\n"
        "may/e.wav;soon;5000;;\n"
        "absent.wav;0;1000;;\n"
        "\n"
        "two;0;2500;0;\n"
        "two;0;2500;1;\n"
        "two;0;2500;1;\n"
    )
    options = ("--columns", "path=call", "--data_folder", "calls", "--format", "jsonl")
    status, out, err = ser("predict", "--manifest", "t.csv", *options)
    rows = list(map(json.loads, out.splitlines()))
    assert [row["row"] for row in rows] == [1, 2, 3, 4, 5, 6]
    assert [row.get("label") for row in rows] == ["angry", None, None, "neutral", "angry", "angry"]
    assert rows[0]["scores"] == model.predict(calls[-1], start=3, end=5).scores
    assert (rows[3]["origin"], rows[3]["end"], rows[3]["channel"]) == ("t.csv, line 6", 2.5, 1)
    assert ("'soon'" in rows[1]["error"], "no such file" in rows[2]["error"]) == (True, True)
    assert (status, model.parallel_runs) == (1, 1)
    assert "Ignored: 'split'." in err and "2 of 6 rows" in err


def test_paths_start_at_the_table_and_its_labels_do_not_count(ser, model, calls):
    Path("calls/t.csv").write_text("path,label\na.wav,\na.wav,angry\n")
    status, out, _ = ser("predict", "--manifest", "calls/t.csv")
    assert [line.split()[:3] for line in out.splitlines()] == [["row", n, "neutral"] for n in "12"]
    assert status == 0
