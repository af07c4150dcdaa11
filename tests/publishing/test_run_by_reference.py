import pytest
from safetensors.torch import load_file

from ser_plugins.errors import SettingsError
from ser_plugins.inference.location import WEIGHTS
from ser_plugins.inference.model_folder import load_model


def test_a_run_refers_to_a_hub_encoder_and_to_no_other(
    hub, tiny_encoder, train, few_clips, tmp_path
):
    hub.add("someone/encoder", {path.name: path.read_bytes() for path in tiny_encoder.iterdir()})
    options = {"manifest": few_clips, "epochs": 0, "views": 1, "refer_to_encoders": True}
    with pytest.raises(SettingsError, match="hub names"):
        train(**options, output_folder=tmp_path / "local")
    assert not (tmp_path / "local").exists()
    run = train(**options, encoder="someone/encoder")
    loaded, stored = load_model(run.model).recognizer.state_dict(), load_file(run.model / WEIGHTS)
    assert any("encoder.layers.0" in name for name in loaded.keys() - stored.keys())
