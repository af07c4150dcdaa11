"""How a saved model holds its frozen encoders: once, at their precision, or by reference."""

import shutil

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load, load_file, save
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.utils.fetching import FetchConfig

from ser_plugins import EmotionClassifier
from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.ensemble import Ensemble, SoftCombination
from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.fusion import Concatenation, FusionNetwork
from ser_plugins.inference.location import DESCRIPTION, WEIGHTS
from ser_plugins.inference.model_folder import load_files, load_model, save_model
from ser_plugins.levels import EncoderLevel, Wav2Vec2
from ser_plugins.publishing.release import prepare_release
from ser_plugins.storage import read_json

NAME = "someone/encoder"
LAYER = "level.speech.extractor.reader.encoder.model.encoder.layers.0.attention.q_proj.weight"
CLIP = torch.randn(4000, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def checkpoint(hub, tiny_encoder):
    """The tiny encoder's weights, which are put on the hub in bf16."""
    files = {path.name: path.read_bytes() for path in tiny_encoder.iterdir()}
    weights = {name: tensor.bfloat16() for name, tensor in load(files[WEIGHTS]).items()}
    hub.add(NAME, files | {WEIGHTS: save(weights)})
    return weights


def network(source=NAME, layers=2, **options):
    levels = {"speech": EncoderLevel(Wav2Vec2(source, layers), **options)}
    return FusionNetwork(["angry", "sad"], Conditioner(), levels, Concatenation()).eval()


def ensemble(*members):
    return Ensemble({str(n): member for n, member in enumerate(members)}, SoftCombination()).eval()


def doubled(weights):
    return save({name: 2 * tensor for name, tensor in weights.items()})


def test_a_model_is_self_contained_by_default_and_keeps_its_precision(checkpoint, hub, tmp_path):
    save_model(tmp_path, model := network(), {})
    shutil.rmtree(constants.HF_HUB_CACHE)
    hub.failing = "resolve"
    loaded = load_model(tmp_path).recognizer
    assert read_json(tmp_path / DESCRIPTION)["referred_digests"] == {}
    assert load_file(tmp_path / WEIGHTS)[LAYER].dtype == torch.bfloat16
    assert loaded.state_dict()[LAYER].dtype == torch.bfloat16
    torch.testing.assert_close(loaded.run(CLIP), model.run(CLIP))


@pytest.mark.parametrize("refer", [False, True])
def test_members_share_the_layers_that_they_have_in_common(checkpoint, hub, tmp_path, refer):
    members = [network(), network(layers=3, units=True), network(freeze=False)]
    hub.add(NAME, {WEIGHTS: doubled(checkpoint)})
    model = ensemble(*members, network())
    expected = model.run(CLIP)
    save_model(tmp_path, model, {}, refer)
    loaded = load_model(tmp_path).recognizer.double().float()  # converted, as a move to a GPU is
    first, deeper, tuned, other = (member.state_dict() for member in loaded.members.values())
    assert first[LAYER].data_ptr() == deeper[LAYER].data_ptr() != other[LAYER].data_ptr()
    assert first[LAYER].data_ptr() not in [tensor.data_ptr() for tensor in tuned.values()]
    stored = [name for name in load_file(tmp_path / WEIGHTS) if name.endswith(LAYER[-40:])]
    assert len(stored) == (1 if refer else 3)
    assert read_json(tmp_path / DESCRIPTION)["format"] == 3
    torch.testing.assert_close(loaded.run(CLIP), expected)


def test_a_reference_fetches_its_own_revision_once(checkpoint, hub, tmp_path):
    save_model(tmp_path / "whole", model := network(), {})
    save_model(folder := tmp_path / "model", load_model(tmp_path / "whole").recognizer, {}, True)
    assert LAYER not in load_file(folder / WEIGHTS)
    hub.add(NAME, {WEIGHTS: doubled(checkpoint)})
    shutil.rmtree(constants.HF_HUB_CACHE)
    hub.received.clear()
    for loader in (EmotionClassifier, EncoderClassifier):
        with pytest.raises(ModelError, match=f"cannot load the encoder {NAME}@"):
            loader.from_hparams(str(folder), fetch_config=FetchConfig(allow_network=False))
    assert not hub.received
    torch.testing.assert_close(load_model(folder).recognizer.run(CLIP), model.run(CLIP))
    hub.received.clear()
    save_model(tmp_path / "again", load_model(folder).recognizer, {})
    assert not hub.received
    assert (tmp_path / "again" / WEIGHTS).read_bytes() == (
        tmp_path / "whole" / WEIGHTS
    ).read_bytes()


def test_an_encoder_that_differs_is_refused(checkpoint, tmp_path):
    save_model(tmp_path / "model", model := network(), {}, refer_to_encoders=True)
    model.state_dict()[LAYER].add_(1)
    with pytest.raises(ModelError, match="not the encoder that the model was trained on"):
        save_model(tmp_path / "changed", model, {}, refer_to_encoders=True)
    assert not (tmp_path / "changed").exists()
    [cached] = tmp_path.glob(f"hub/*/snapshots/*/{WEIGHTS}")
    cached.unlink()
    cached.write_bytes(doubled(checkpoint))
    with pytest.raises(ModelError, match="not the encoder that the model was trained on"):
        load_model(tmp_path / "model")


def test_only_frozen_encoders_from_the_hub_can_be_referred_to(checkpoint, tiny_encoder, tmp_path):
    for model in (network(freeze=False), ensemble(network(), network(str(tiny_encoder)))):
        with pytest.raises(SettingsError, match="needs frozen encoders"):
            save_model(tmp_path, model, {}, refer_to_encoders=True)


def test_a_run_can_save_a_reference_and_publish_it(checkpoint, train, few_clips, tmp_path):
    options = {"manifest": few_clips, "epochs": 0, "views": 1, "refer_to_encoders": True}
    with pytest.raises(SettingsError, match="needs frozen encoders"):
        train(output_folder=tmp_path / "refused", **options)  # its encoder is a local folder
    assert not (tmp_path / "refused" / "folds").exists()
    folder = train(encoder=NAME, **options).model
    assert not any("q_proj" in name for name in load_file(folder / WEIGHTS))
    with prepare_release(folder, "someone/moods") as files:
        published = load_files(files[0], files[-1]).recognizer
    torch.testing.assert_close(published.run(CLIP), load_model(folder).recognizer.run(CLIP))
