import numpy as np
import pytest
import torch

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import ModelError
from ser_plugins.fusion import CoAttention, Concatenation, CrossLevelAttention, FusionNetwork
from ser_plugins.inference.model_folder import load_model
from ser_plugins.levels import AlexNetLevel, Extractor, Features, Level
from ser_plugins.serving.attention import AttentionReader
from tests.audio.sounds import RATE


class Loudness(Extractor):
    """Two features for each 40 ms: whether it is loud, and whether it is not."""

    def forward(self, waveform):
        loud = waveform.unfold(0, 640, 640).std(1) > 0.08
        return Features(torch.stack([loud, ~loud], dim=1).float())


def network(fuser, **conditioning):
    torch.manual_seed(0)
    levels = {name: Level(Loudness(), width=2) for name in ("asks", "answers")}
    return FusionNetwork(["a", "b"], Conditioner(**conditioning), levels, fuser).eval()


def seeking_loud_frames():
    """A network whose cross-level attention is set by hand to fall on loud frames."""
    model = network(CrossLevelAttention("asks", 2, kernel=1, heads=1, blocks=1), segment_seconds=2)
    heads = model.fuser.fusions["asks"].stacks["answers"][0].attention.heads
    with torch.no_grad():
        model.fuser.projections["answers"].convolution.weight.copy_(torch.eye(2)[..., None])
        model.fuser.projections["answers"].convolution.bias.zero_()
        heads.in_proj_weight[:4] = torch.cat([torch.zeros(2, 2), torch.eye(2)])
        heads.in_proj_bias[:2] = torch.tensor([9.0, 0])
    return model


@pytest.fixture
def sound():
    """Silence, 1 s of sound, a long pause, and 1 s more that is loud from 5.4 to 5.6 s."""
    gains = np.repeat(
        [0, 1, 0, 1, 5, 1, 0], (np.array([1, 1, 3, 0.4, 0.2, 0.4, 1]) * RATE).astype(int)
    )
    return (np.random.default_rng(0).normal(0, 0.02, len(gains)) * gains).astype(np.float32)


def test_attention_is_shown_where_it_falls_despite_trimming_and_segments(sound):
    levels = AttentionReader(seeking_loud_frames())(sound)
    assert list(levels) == ["asks", "answers"]
    moments = np.array(levels["answers"].moments)
    assert len(moments) == 7 * 25
    assert np.flatnonzero(moments > 3)[[0, -1]] / 25 == pytest.approx([5.4, 5.56], abs=0.05)
    assert not moments[:20].any() and not moments[70:105].any()


def test_attention_that_the_answer_ignores_has_no_effect(sound):
    model = seeking_loud_frames()
    for parameter in model.fuser.fusions["asks"].self_attention.heads.out_proj.parameters():
        torch.nn.init.zeros_(parameter)
    before = model.run(torch.tensor(sound))
    levels = AttentionReader(model)(sound)
    assert levels["asks"].effect == 0 < levels["answers"].effect
    torch.testing.assert_close(model.run(torch.tensor(sound)), before, atol=0, rtol=0)


def test_co_attention_gives_its_frame_weights(sound):
    fuser = CoAttention({"asks": 25, "answers": 25}, attended="answers")
    model = network(fuser, trim_db=None, segment_seconds=1, fixed_length=True)
    with torch.no_grad():
        fuser.frame_weights[1].weight.zero_()
        fuser.frame_weights[1].bias.copy_(torch.eye(25)[3])
    (level,) = AttentionReader(model)(sound[: 2 * RATE]).values()
    assert np.flatnonzero(level.moments).tolist() == [3, 28]


def test_a_level_with_no_time_axis_has_no_moments(sound):
    levels = {"image": AlexNetLevel(weights=None), "loudness": Level(Loudness(), width=2)}
    model = FusionNetwork(["a", "b"], Conditioner(), levels, CrossLevelAttention("image", blocks=1))
    image, loudness = AttentionReader(model)(sound[RATE : 2 * RATE]).values()
    assert (len(image.moments), len(loudness.moments)) == (0, 25)
    assert image.effect > 0


def test_a_model_with_none_says_so():
    with pytest.raises(ModelError, match="no attention"):
        AttentionReader(network(Concatenation()))


def test_the_effect_grows_with_the_fusions_share_and_a_lone_probe_says_so(run, sound):
    model = load_model(run.model).recognizer
    torch.manual_seed(0)
    torch.nn.init.normal_(model.emotion.weight)
    effects = []
    for share in (0.2, 0.4):
        model.share.fill_(share)
        effects.append(AttentionReader(model)(sound[RATE : 2 * RATE])["mfcc"].effect)
    assert 0 < 2 * effects[0] == pytest.approx(effects[1], rel=1e-2)

    model.share.fill_(0)
    with pytest.raises(ModelError, match="probe decides alone"):
        AttentionReader(model)
    model.share = None  # the fusion adds a correction, which starts at zero
    for weight in model.emotion.parameters():
        torch.nn.init.zeros_(weight)
    with pytest.raises(ModelError, match="probe decides alone"):
        AttentionReader(model)
