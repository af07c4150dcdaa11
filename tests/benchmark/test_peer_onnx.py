import json

import pytest

from recipes.benchmark import peer_onnx


@pytest.mark.slow
def test_the_peer_exports_and_labels_clips_of_any_length(tiny_encoder, demo, tmp_path, capsys):
    peer_onnx.export(tiny_encoder, tmp_path / "peer.onnx")
    capsys.readouterr()
    files = [str(clip.path) for clip in demo.clips[:2]]
    peer_onnx.main(str(tmp_path / "peer.onnx"), *files)
    assert [json.loads(line)["path"] for line in capsys.readouterr().out.splitlines()] == files
