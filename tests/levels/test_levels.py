"""One set of checks over every level, then what is particular to each."""

import copy
import shutil
import weakref

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import gelu, layer_norm
from torchvision.models import alexnet
from transformers import (
    AutoModel,
    Wav2Vec2FeatureExtractor,
    Wav2Vec2Model,
    WhisperFeatureExtractor,
    WhisperModel,
)

from ser_plugins.audio import read_audio
from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.levels import (
    AlexNetLevel,
    Encoder,
    EncoderLevel,
    Features,
    MfccLevel,
    Sequences,
    Spectrogram,
    SpectrogramCnnLevel,
    Wav2Vec2,
    Whisper,
)
from ser_plugins.levels.pretrained import empty_encoders
from ser_plugins.levels.weights import weights_digest
from ser_plugins.plugins import build, describe

TINY_WHISPER = {
    "model_type": "whisper",
    "d_model": 12,
    "encoder_layers": 2,
    "encoder_ffn_dim": 8,
}
LEVELS = {
    "whisper": lambda _: EncoderLevel(Whisper(config=TINY_WHISPER), freeze=False),
    "mfcc": lambda _: MfccLevel(hidden=4, stack=3, standardize=True),
    "cnn": lambda _: SpectrogramCnnLevel(),
    "alexnet": lambda _: AlexNetLevel(weights=None),
    "frozen": lambda source: EncoderLevel(Wav2Vec2(source, layers=2), frame_layers=[0, 2]),
    "units": lambda source: EncoderLevel(Wav2Vec2(source, layers=2), units=True),
    "frozen whisper": lambda _: EncoderLevel(Whisper(config=TINY_WHISPER), units=True),
    "padding keys": lambda _: EncoderLevel(
        Whisper(config=TINY_WHISPER, padding_keys=True), units=True
    ),
    "fine-tuned": lambda source: EncoderLevel(Wav2Vec2(source, layers=2), freeze=False),
}


@pytest.fixture(params=LEVELS)
def level(request, tiny_encoder):
    torch.manual_seed(0)
    level = LEVELS[request.param](str(tiny_encoder)).eval()
    level.observe(Sequences.stack([level.extractor(torch.randn(8000))]))
    return level


def apply(level, *waveforms):
    return level(Sequences.stack([level.extractor(waveform) for waveform in waveforms]))


def test_padding_changes_no_frame(level):
    short, long = torch.randn(1601), torch.randn(9000)
    alone, batched = apply(level, short), apply(level, short, long)
    assert alone.frames.shape == (1, batched.lengths[0], level.width)
    assert alone.statistics.shape == (1, level.statistics_width)
    torch.testing.assert_close(batched.frames[:1, : alone.lengths[0]], alone.frames)
    torch.testing.assert_close(batched.statistics[:1], alone.statistics)


def test_a_padded_batch_is_extracted_as_each_clip_is_alone(level):
    # The short clip is quiet, and the long one's peak must not set its floor.
    clips = [
        1e-4 * torch.randn(1601),
        torch.randn(9000),
        torch.randn(3200) * torch.arange(3200) / 99,
    ]
    batch = level.extractor.extract_batch(Sequences.of(clips)).unstack()
    for found, clip in zip(batch, clips, strict=True):
        torch.testing.assert_close(vars(found), vars(level.extractor(clip)), atol=1e-3, rtol=1e-4)


def test_a_subclass_that_adds_a_step_keeps_it_in_a_batch():
    class Doubled(Spectrogram):
        def forward(self, waveform):
            return Features(2 * super().forward(waveform).frames)

    clips = [torch.randn(2000), torch.randn(4000)]
    first = Doubled().extract_batch(Sequences.of(clips)).unstack()[0]
    torch.testing.assert_close(first.frames, 2 * Spectrogram()(clips[0]).frames)


def test_an_encoder_that_cannot_mask_never_hears_padding():
    class Centred(Encoder):
        width, depth = 4, 1

        def hidden_states(self, waveforms):
            return (waveforms - waveforms.mean()).view(1, 1, -1, 4).expand(-1, 2, -1, -1)

    extractor, clips = (
        EncoderLevel(Centred(), normalize=False).extractor,
        [torch.rand(8), torch.rand(40)],
    )
    first = extractor.extract_batch(Sequences.of(clips)).unstack()[0]
    torch.testing.assert_close(first.frames, (clips[0] - clips[0].mean()).view(2, 4))


def test_units_add_each_feed_forward_units_mean_to_the_statistics():
    whisper, waveform, heard = Whisper(config=TINY_WHISPER), torch.randn(4000), []
    for layer in whisper.layers:
        layer.fc1.register_forward_hook(lambda _, __, output: heard.append(gelu(output[0]).mean(0)))
    plain = EncoderLevel(whisper).extractor(waveform).statistics
    expected = torch.cat([plain, *heard])
    level = EncoderLevel(whisper, units=True)
    torch.testing.assert_close(level.extractor(waveform).statistics, expected)
    assert level.statistics_width == len(plain) + 2 * 8


LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
OPTIONS = [
    *(
        {"model_type": name} | size
        for name in ("wav2vec2", "hubert", "wavlm")
        for size in ({}, LARGE)
    ),
    {"model_type": "hubert", "conv_pos_batch_norm": True, "feat_proj_layer_norm": False},
    {"model_type": "hubert", "conv_pos_batch_norm": True} | LARGE,
    {"model_type": "wavlm", "add_adapter": True},
    {"add_adapter": True, "output_hidden_size": 8},
    {"adapter_attn_dim": 4, "num_conv_pos_embeddings": 7, "conv_stride": [4] + [2] * 6} | LARGE,
]


@pytest.mark.parametrize("options", OPTIONS)
def test_each_family_gives_the_librarys_own_states_in_a_padded_batch(options, tiny_encoder):
    config = Wav2Vec2(str(tiny_encoder)).settings()["config"] | options
    torch.manual_seed(0)
    encoder = Wav2Vec2(config=config, layers=2).eval()
    for weights in encoder.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    original = AutoModel.from_config(encoder.config).eval()
    original.load_state_dict(encoder.model.state_dict())
    short, long = torch.randn(3000) + 1, torch.randn(7000)
    expected = original(layer_norm(short, [3000])[None], output_hidden_states=True).hidden_states
    states, lengths = encoder.padded_states(Sequences.of([short, long]))
    found = torch.stack([state[0, : lengths[0]] for state in states])
    torch.testing.assert_close(found, torch.cat(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"model_type": "wavlm"} | LARGE, torch.bfloat16),
        ({"model_type": "hubert", "conv_pos_batch_norm": True}, torch.float16),
        (TINY_WHISPER, torch.bfloat16),
    ],
)
def test_a_half_precision_checkpoint_stays_so_and_gives_the_features_of_its_fp32_copy(
    options, dtype, tiny_encoder, tmp_path
):
    if options["model_type"] == "whisper":
        kind, config = Whisper, Whisper(config=options).config
    else:
        config = Wav2Vec2(str(tiny_encoder)).settings()["config"] | options
        kind, config = Wav2Vec2, Wav2Vec2(config=config).config
    network, levels, clip = AutoModel.from_config(config), [], torch.randn(4000)
    for precision in (dtype, torch.float32):
        network.to(precision).save_pretrained(folder := tmp_path / str(precision))
        Wav2Vec2FeatureExtractor().save_pretrained(folder)
        levels.append(EncoderLevel(kind(str(folder)), units=True))
    half, full = (level.extractor for level in levels)
    assert {weight.dtype for weight in half.parameters()} == {dtype, torch.float32}
    torch.testing.assert_close(vars(half(clip)), vars(full(clip)), atol=1e-5, rtol=0)
    assert half.cache_key() == full.cache_key()

    tuned = EncoderLevel(kind(str(tmp_path / str(dtype))), freeze=False)
    apply(tuned, clip).frames[..., 0].sum().backward()
    assert {weight.dtype for weight in tuned.parameters()} == {torch.float32}
    assert all(layer.weight.grad.any() for layer in tuned.tuned.encoder.unit_readers())


def test_each_layer_is_let_go_once_it_is_pooled():
    whisper = Whisper(config=TINY_WHISPER | {"encoder_layers": 5})
    seen, alive = [], []
    for layer in whisper.layers:
        layer.fc2.register_forward_pre_hook(lambda _, inputs: seen.append(weakref.ref(inputs[0])))
        layer.register_forward_hook(lambda _, __, state: seen.append(weakref.ref(state)))
        layer.register_forward_pre_hook(lambda *_: alive.append(sum(r() is not None for r in seen)))
    EncoderLevel(whisper, units=True).extractor(torch.randn(4000))
    assert alive == [0, 1, 1, 1, 1]  # only the layer's own input


def test_an_encoder_that_returns_all_its_layers_at_once_offers_its_units_too():
    class AtOnce(Whisper):
        def padded_states(self, waveforms):
            states, lengths = super().padded_states(waveforms)
            return torch.stack(list(states), dim=1), lengths

    levels = [EncoderLevel(kind(config=TINY_WHISPER), units=True) for kind in (Whisper, AtOnce)]
    levels[1].load_state_dict(levels[0].state_dict())
    clips = Sequences.of([torch.randn(2000), torch.randn(4000)])
    torch.testing.assert_close(*(vars(level.extractor.extract_batch(clips)) for level in levels))


def test_the_wav2vec2_encoder_can_be_called_as_speechbrains_lobe(tiny_encoder):
    encoder, waveforms = Wav2Vec2(str(tiny_encoder), layers=2).eval(), torch.randn(2, 4000)
    torch.testing.assert_close(encoder(waveforms).transpose(0, 1), encoder.hidden_states(waveforms))


def test_a_checkpoints_adapter_is_left_out_and_another_rate_is_refused(tiny_encoder, tmp_path):
    config = Wav2Vec2(str(tiny_encoder)).settings()["config"] | {"add_adapter": True}
    Wav2Vec2(config=config).model.save_pretrained(tmp_path)
    Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    level = EncoderLevel(Wav2Vec2(str(tmp_path), layers=2))
    assert len(level.extractor(torch.randn(16_000)).frames) == 49
    assert not any("adapter" in name for name in level.state_dict())
    Wav2Vec2FeatureExtractor(sampling_rate=8000).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="takes 8000 Hz"):
        Wav2Vec2(str(tmp_path))


def test_description_and_weights_rebuild_the_level(level):
    rebuilt = build(describe(level)).eval()
    rebuilt.load_state_dict(level.state_dict())
    waveform = torch.randn(4000)
    torch.testing.assert_close(apply(rebuilt, waveform).frames, apply(level, waveform).frames)


def test_the_extractor_has_no_dropout_in_training(level):
    waveform = torch.randn(4000)
    expected = level.extractor(waveform).frames
    assert torch.equal(level.train().extractor(waveform).frames, expected)


def test_cutting_the_encoder_keeps_its_early_layers_exactly(tiny_encoder):
    waveform = torch.nn.functional.layer_norm(torch.randn(1, 4000), [4000])
    whole = Wav2Vec2Model.from_pretrained(tiny_encoder)(waveform, output_hidden_states=True)
    cut = Wav2Vec2(str(tiny_encoder), layers=3).eval().hidden_states(waveform)
    torch.testing.assert_close(cut, torch.stack(whole.hidden_states[:4], 1), atol=1e-4, rtol=0)


def test_whisper_matches_the_real_encoder_on_its_full_window():
    waveform = torch.randn(1, 30 * 16_000) * torch.linspace(0, 0.1, 30 * 16_000) ** 4
    mel = WhisperFeatureExtractor()(waveform[0], sampling_rate=16_000, return_tensors="pt")
    whole = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    cut = Whisper("openai/whisper-tiny", layers=1).eval()
    with torch.no_grad():
        expected = whole(mel.input_features, output_hidden_states=True).hidden_states[:2]
        torch.testing.assert_close(
            cut.hidden_states(waveform), torch.stack(expected, 1), atol=1e-3, rtol=0
        )
        assert cut.hidden_states(waveform[:, :16_000]).shape == (1, 2, 50, 384)
        with pytest.raises(SettingsError, match="30 s at most"):
            cut.hidden_states(waveform.repeat(1, 2))


@torch.no_grad()
def test_padding_keys_bring_whisper_near_its_padded_states(real_data):
    files = sorted((real_data / "emodb/wav").iterdir())[::130]
    clips = [Conditioner()(torch.tensor(read_audio(path)))[0] for path in files]
    whole = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    whole.layer_norm = torch.nn.Identity()
    mels = WhisperFeatureExtractor()([c.numpy() for c in clips], sampling_rate=16_000)
    padded = whole(torch.tensor(np.array(mels.input_features))).last_hidden_state

    def deviations(states):
        means = torch.stack(
            [s[: len(c) // 320].mean(0) for s, c in zip(states, clips, strict=True)]
        )
        return means - means.mean(0)

    def error(padding_keys):
        whisper = Whisper("openai/whisper-tiny", padding_keys=padding_keys)
        found = deviations([whisper.hidden_states(clip[None])[0, -1] for clip in clips])
        return 1 - torch.cosine_similarity(found, deviations(padded)).mean()

    assert error(True) < min(0.03, error(False) / 4)


def test_padding_keys_are_saved_and_stay_out_of_the_digest():
    whisper = Whisper(config=TINY_WHISPER, padding_keys=True)
    with empty_encoders():
        loaded = build(describe(whisper))
    assert not loaded.padding[0].keys.any()
    loaded.load_state_dict(copy.deepcopy(whisper.state_dict()), assign=True)
    waveform = torch.randn(1, 4000)
    assert torch.equal(loaded.hidden_states(waveform), whisper.hidden_states(waveform))
    loaded.padding[0].keys += 1
    assert not torch.equal(loaded.hidden_states(waveform), whisper.hidden_states(waveform))
    assert weights_digest(loaded) == weights_digest(whisper)


def test_a_checkpoint_that_lacks_a_tensor_fails_by_name(tiny_encoder, tmp_path):
    weights = shutil.copytree(tiny_encoder, tmp_path / "encoder") / "model.safetensors"
    tensors = {
        k: v.clone() for k, v in load_file(weights).items() if k != "encoder.layer_norm.bias"
    }
    save_file(tensors, weights)
    with pytest.raises(ModelError, match=r"no tensor encoder\.layer_norm\.bias"):
        Wav2Vec2(str(weights.parent))


@pytest.mark.parametrize("model_type", ["hubert", "wavlm"])
def test_other_families_work_by_name(model_type, tiny_encoder, tmp_path):
    config = Wav2Vec2(str(tiny_encoder)).settings()["config"] | {"model_type": model_type}
    Wav2Vec2(config=config).model.save_pretrained(tmp_path)
    preprocessor = "preprocessor_config.json"
    (tmp_path / preprocessor).write_bytes((tiny_encoder / preprocessor).read_bytes())
    encoder = Wav2Vec2(str(tmp_path), layers=2).eval()
    assert encoder.config.model_type == model_type
    assert encoder.hidden_states(torch.randn(1, 16_000)).shape == (1, 3, 49, 16)


def test_a_saved_configuration_cannot_name_code_to_fetch(tiny_encoder):
    config = Wav2Vec2(str(tiny_encoder)).settings()["config"]
    keys = ("attn_implementation", "_attn_implementation", "_attn_implementation_internal")
    encoder = Wav2Vec2(config=config | dict.fromkeys(keys, "not a kernel"))
    assert encoder.config._attn_implementation == "sdpa"
    with pytest.raises(ModelError, match="is a bert"):
        Wav2Vec2(config=config | {"model_type": "bert"})


def test_layers_that_do_not_exist_are_refused(tiny_encoder):
    with pytest.raises(SettingsError, match="cannot keep 7 of 6"):
        Wav2Vec2(str(tiny_encoder), layers=7)
    with pytest.raises(SettingsError, match="2 layers are kept"):
        EncoderLevel(Wav2Vec2(str(tiny_encoder), layers=2), frame_layers=[3])


def test_alexnet_takes_torchvisions_weights(tmp_path, monkeypatch):
    features = alexnet(num_classes=1).features
    state = {f"features.{name}": tensor for name, tensor in features.state_dict().items()}
    downloaded = tmp_path / "hub" / "checkpoints" / "alexnet-owt-7be5be79.pth"
    downloaded.parent.mkdir(parents=True)
    torch.save(state, downloaded)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    for weights in ("imagenet", str(downloaded)):
        loaded = AlexNetLevel(weights).features.state_dict()
        torch.testing.assert_close(loaded, features.state_dict())
    with pytest.raises(ModelError, match="--alexnet_weights"):
        AlexNetLevel(str(tmp_path / "absent.pth"))


def test_an_encoder_asks_for_no_kernels_from_the_hub(tiny_encoder):
    assert not Wav2Vec2(str(tiny_encoder)).model.use_kernels
