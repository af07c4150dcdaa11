import math
import subprocess
import sys
from pathlib import Path

import pytest

from ser_plugins.errors import DataError
from ser_plugins.storage import atomic, read_json, write_json, write_text

WRITER = """
import pathlib, sys
from ser_plugins.storage import atomic
with atomic(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    print(draft, flush=True)
    input()
"""


def test_the_next_write_removes_a_killed_writers_draft_and_spares_a_live_ones(tmp_path):
    (mine := tmp_path / ".partial-notes").mkdir()
    command, pipe = [sys.executable, "-c", WRITER, tmp_path / "a.onnx"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as writer:
        draft = Path(writer.stdout.readline().strip())
        write_text(other := tmp_path / "b.onnx", "whole")
        assert draft.read_text() == "half"
        writer.kill()
    write_text(other, "whole")
    assert sorted(tmp_path.iterdir()) == [mine, other]


def test_a_folder_keeps_its_other_files_and_changes_only_once_the_draft_is_whole(tmp_path):
    def contents():
        return {path.name: path.read_text() for path in tmp_path.iterdir()}

    for name in ("ours", "notes"):
        (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path) as draft:
        write_text(draft / "ours", "new")
        raise KeyboardInterrupt
    assert contents() == {"ours": "old", "notes": "old"}
    with atomic(tmp_path) as draft:
        write_text(draft / "ours", "new")
    assert contents() == {"ours": "new", "notes": "old"}


def test_the_file_that_marks_the_end_arrives_last(tmp_path):
    (tmp_path / "predictions").mkdir()  # which no file can replace
    with pytest.raises(OSError), atomic(tmp_path, last="metrics") as draft:
        write_text(draft / "metrics", "new")
        write_text(draft / "predictions", "new")
    assert not (tmp_path / "metrics").exists()


def test_a_file_that_is_open_for_a_moment_on_windows_is_replaced(tmp_path, monkeypatch):
    def refuse_once(*_):
        monkeypatch.undo()
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", refuse_once)
    write_text(tmp_path / "a", "new")
    assert (tmp_path / "a").read_text() == "new"


def test_nan_is_neither_written_nor_read(tmp_path):
    write_json(path := tmp_path / "a.json", kept := {"limit": math.inf, "speaker": "NaN"})
    with pytest.raises(DataError, match="NaN"):
        write_json(path, {"ua": [math.nan]})
    assert read_json(path) == kept
    path.write_text('{"ua": NaN}')
    with pytest.raises(ValueError, match="NaN"):
        read_json(path)
