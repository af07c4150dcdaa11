import random
from pathlib import Path

import pytest
from filelock import FileLock

from ser_plugins.cli.outputs import OutputFolder
from ser_plugins.inference.annotations import FORMATS
from tests.audio.sounds import write


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("[!.]*.*")
    }


@pytest.mark.parametrize(
    "words",
    [
        "calls --format csv",
        "calls calls/a.wav --format table",
        "calls --timeline --format jsonl",
        "calls --timeline --format csv",
        "calls --summary --format csv",
        "calls --summary --sort angry --format table",
        "--manifest t.csv --format csv",
    ],
)
def test_a_batch_that_is_cut_anywhere_resumes_to_the_same_bytes(ser, model, calls, words):
    Path("t.csv").write_text("path\ncalls/a.wav\ncalls/a.wav\nn/a\ncalls/c.wav\ncalls/may/e.wav\n")
    command = ("predict", *words.split(), "--output", "out")
    status, out, err = ser(*command)
    assert (status, out, "Labelling: 100%" in err) == (1, "", True)
    output, journal = Path("out"), Path(".out.resume")
    whole, record, failures = output.read_bytes(), journal.read_bytes(), err.splitlines()[-1]
    assert b"c.wav" in whole

    draw = random.Random(0)
    line_ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    cuts = [0, *draw.sample(line_ends, 3), *draw.sample(range(len(whole)), 8)]
    for cut in cuts:
        output.write_bytes(whole[:cut])
        kept = draw.choice([len(record), draw.randrange(record.index(b"\n") + 1, len(record))])
        journal.write_bytes(record[:kept])
        status, _, err = ser(*command, "--resume")
        assert (output.read_bytes(), status, err.splitlines()[-1]) == (whole, 1, failures)
    model.passages = 0
    ser(*command, "--resume")
    assert (output.read_bytes(), model.passages) == (whole, 0)


def test_rows_are_on_disk_before_the_batch_ends(ser, model, calls, monkeypatch):
    seen, run = [], model._run_passage
    monkeypatch.setattr(
        model, "_run_passage", lambda p: seen.append(Path("o.jsonl").read_text()) or run(p)
    )
    ser("predict", "calls", "--output", "o.jsonl", "--resume")
    assert [text.count("\n") for text in seen] == [0, 3, 4]


def test_resuming_adds_new_files_and_refuses_to_mix_results(ser, model, calls, speech):
    def predict(*words):
        return ser("predict", *words, "--output", "o.csv")[2].splitlines()[-1]

    predict("calls")
    before = Path("o.csv").read_bytes()
    assert "o.csv exists" in predict("calls")
    assert "different --model" in predict("calls", "--resume", "--model", "starter-open")
    assert "different --threshold" in predict("calls", "--resume", "--threshold", 0.5)
    assert "different --timeline" in predict("calls", "--resume", "--timeline")
    assert "different --enroll" in predict("calls", "--resume", "--enroll", "calls")
    assert "not among these inputs" in predict(Path("calls").absolute(), "--resume")
    with FileLock(".o.csv.lock"):
        assert "another process" in predict("calls", "--resume")
    assert Path("o.csv").read_bytes() == before

    write(Path("calls/0.wav"), speech)
    predict("calls", "--resume")
    assert Path("o.csv").read_bytes().removeprefix(before).count(b"\n") == 1
    Path("o.csv").write_bytes(before.replace(b",angry", b",happy"))
    assert "was edited" in predict("calls", "--resume")
    Path(".o.csv.resume").unlink()
    assert "is missing" in predict("calls", "--resume")
    predict(calls[0], "--overwrite")
    assert Path("o.csv").read_text().count("\n") == 2


@pytest.mark.parametrize("format", FORMATS)
def test_annotations_mirror_the_folder(ser, model, calls, format):
    status, _, err = ser("predict", "calls", "--format", format, "--output", "o")
    suffix = FORMATS[format].suffix
    assert set(contents("o")) == {f"{stem}{suffix}" for stem in ("a", "c", "d é,\n", "may/e")}
    assert (status, f"Error: {calls[1]}" in err) == (1, True)
    alone = ser("predict", calls[-1], "--format", format)[1].encode()
    ser("predict", calls[-1], "--format", format, "--output", f"one{suffix}")
    assert contents("o")[f"may/e{suffix}"] == alone == Path(f"one{suffix}").read_bytes()


def test_corrections_are_replaced_only_when_asked(ser, model, calls, monkeypatch):
    command = ("predict", "calls", "--format", "vtt", "--output", "o")
    ser(*command)
    whole = contents("o")
    Path("o/a.vtt").write_text("corrected")
    Path("o/may/e.vtt").unlink()
    assert "a.vtt exists" in ser(*command)[2]
    assert "different --smoothing" in ser(*command, "--resume", "--smoothing", 0)[2]
    model.passages = 0
    ser(*command, "--resume")
    assert (contents("o"), model.passages) == (whole | {"a.vtt": b"corrected"}, 2)

    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "write", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        ser(*command, "--overwrite")
    assert contents("o") != whole
    ser(*command, "--resume")
    assert contents("o") == whole


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give either"),
        ("calls --manifest t.csv", "give either"),
        ("--manifest t.csv --manifest u.csv", "give one --manifest"),
        ("calls --sort angry", "--sort needs --summary"),
        ("calls --resume", "--resume needs --output"),
        ("calls --columns path=a", "--columns needs --manifest"),
        ("calls --summary --pick 3", "does not go with --pick"),
        ("calls --summary --format vtt", "does not go with --summary"),
        ("calls --pick 3 --output o.csv --resume", "does not go with --resume"),
        ("calls --output o.csv --resume --overwrite", "does not go with --overwrite"),
        ("--manifest t.csv --smoothing 0", "does not go with --smoothing"),
        ("--manifest t.csv --columns label=a", "reads only"),
        ("--manifest t.csv --output t.csv --overwrite", "one of the inputs"),
        ("calls --output o", "give a --format"),
        ("calls --output calls --format csv", "is not a file"),
        ("calls --output o.TextGrid", "of one file, not of 5"),
        ("calls/a.wav calls/A.mp3 --format vtt --output o", "would both be written"),
        ("calls --speakers absent.rttm", "absent.rttm"),
    ],
)
def test_a_mistake_is_refused_before_any_work(ser, calls, monkeypatch, words, message):
    monkeypatch.setattr("ser_plugins.cli.predict_batch.load", None)
    Path("t.csv").write_text("path\ncalls/a.wav\n")
    status, _, err = ser("predict", *words.split())
    assert (status, message in err.splitlines()[-1]) == (1, True)
    assert {path.name for path in Path().iterdir()} == {"calls", "t.csv"}
