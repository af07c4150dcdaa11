import math

import pytest
import torch
from torch.nn.functional import linear, pad

from ser_plugins.errors import SettingsError
from ser_plugins.fusion import CoAttention, Concatenation, CrossLevelAttention
from ser_plugins.fusion.base import TemporalConvolution
from ser_plugins.fusion.cross_level import CrossFusion
from ser_plugins.fusion.pooling import make_pooling
from ser_plugins.levels import Features, Sequences, stack_levels

WIDTHS = {"a": 3, "b": 5, "c": 4}


def segment(lengths, widths=WIDTHS):
    pairs = zip(widths.items(), lengths, strict=False)
    return {name: Features(torch.randn(length, width)) for (name, width), length in pairs}


@pytest.mark.parametrize("widths", [WIDTHS, {"a": 3}])
@pytest.mark.parametrize("pooling", ["last", "statistics", "attention"])
@pytest.mark.parametrize("kind", ["one target", "all targets", "shortcut", "concatenation"])
def test_padding_changes_no_embedding(kind, pooling, widths):
    target = "a" if kind == "one target" else list(widths)
    sizes = {"width": 6, "heads": 2, "blocks": 2}
    fuser = CrossLevelAttention(target, **sizes, pooling=pooling, shortcut=kind == "shortcut")
    if kind == "concatenation":
        fuser = Concatenation(width=6, pooling=pooling)
    width = fuser.connect(widths)
    short = segment([4, 1, 6], widths)
    batch = stack_levels([short, segment([9, 7, 8], widths)])
    for level in batch.values():
        level.frames[~level.mask] = 1000
    alone = fuser.eval()(stack_levels([short]))
    assert alone.shape == (1, width)
    torch.testing.assert_close(fuser(batch)[:1], alone)


def test_the_shortcut_adds_the_pooled_target_which_no_other_level_sways():
    fuser = CrossLevelAttention("b", width=6, heads=2, pooling="statistics", shortcut=True)
    assert fuser.connect(WIDTHS) == 24 + 12
    levels = stack_levels([segment([4, 5, 6])])
    fused, direct = fuser.eval()(levels).split([24, 12], dim=1)
    torch.testing.assert_close(direct[:, :6], fuser.projections(levels)["b"].frames.mean(1))
    changed = fuser(levels | stack_levels([segment([4])]))
    assert torch.equal(changed[:, 24:], direct) and not torch.equal(changed[:, :24], fused)


def randomised(module):
    """Fresh LayerNorms are all alike, and fresh attention has no bias."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module.double().eval()


def sequence(length, width):
    return Sequences.stack([Features(torch.randn(length, width, dtype=torch.double))])


def test_blocks_follow_equations_5_and_6():
    blocks = randomised(CrossFusion(width=6, heads=2, blocks=2, dropout=0.0))
    target, source = sequence(4, 6).frames, sequence(7, 6)
    expected = target
    for block in blocks:
        keys, layer = block.source_norm(source.frames), block.attention.heads
        inputs = block.target_norm(expected), keys, keys
        projected = map(linear, inputs, layer.in_proj_weight.chunk(3), layer.in_proj_bias.chunk(3))
        q, k, v = (x.chunk(2, -1) for x in projected)
        heads = [(q[h] @ k[h].mT / math.sqrt(3)).softmax(-1) @ v[h] for h in range(2)]
        attended = layer.out_proj(torch.cat(heads, -1)) + block.target_norm(target)
        expected = block.feed_forward(block.output_norm(attended)) + block.output_norm(attended)
    torch.testing.assert_close(blocks(target, source), expected)


def test_each_target_follows_equation_7():
    fuser = CrossLevelAttention(["a", "c"], width=6, heads=2, blocks=1)
    fuser.connect(WIDTHS)
    fuser, levels = randomised(fuser), {name: sequence(n + 1, n) for name, n in WIDTHS.items()}
    projected, expected = fuser.projections(levels), []
    for target, sources in {"a": "bc", "c": "ab"}.items():
        fusion, frames = fuser.fusions[target], projected[target].frames
        joined = torch.cat([fusion.stacks[name](frames, projected[name]) for name in sources], -1)
        attended, _ = fusion.self_attention.heads(joined, joined, joined)
        expected.append(fusion.norm(joined + attended)[:, -1])
    torch.testing.assert_close(fuser(levels), torch.cat(expected, -1))


def test_pooling_worked_out_on_paper():
    frames = Sequences.stack([Features(torch.tensor([[1.0], [5.0]]))])
    attention = make_pooling("attention", 1)
    torch.nn.init.constant_(attention.score.weight, math.log(3) / 4)  # weights of 1 to 3
    assert attention(frames).item() == pytest.approx(4)
    assert make_pooling("statistics", 1)(frames)[0].tolist() == pytest.approx([3, 2], abs=1e-5)


def test_co_attention_pools_the_frames_that_the_other_levels_choose():
    fuser = CoAttention({"a": 2, "c": 4}, attended="c", width=16)
    fuser.connect({"a": 3, "c": 5})
    fuser, levels = randomised(fuser), {"a": sequence(2, 3), "c": sequence(4, 5)}
    guide = fuser.guides["a"](levels["a"].frames.flatten())
    pooled = (fuser.frame_weights(guide)[:, None] * levels["c"].frames[0]).sum(0)
    expected = fuser.hidden(torch.cat([guide, fuser.pooled(pooled)]))
    torch.testing.assert_close(fuser(levels)[0], expected)


def test_impossible_fusers_are_explained():
    with pytest.raises(SettingsError, match="'d' is not a level: a, b, c"):
        CrossLevelAttention("d").connect(WIDTHS)
    with pytest.raises(SettingsError, match="among 7 heads"):
        CrossLevelAttention(heads=7)
    fuser = CoAttention({"a": 2, "b": 3, "c": 4}, attended="c")
    fuser.connect(WIDTHS)
    with pytest.raises(SettingsError, match="expects 4 frames of c"):
        fuser(stack_levels([segment([2, 3, 5])]))


@pytest.mark.parametrize("kernel", [1, 3, 5])
def test_the_projection_is_a_conv1d(kernel):
    projection, frames = TemporalConvolution(4, 6, kernel), torch.randn(9, 4)
    expected = projection.convolution(pad(frames.T, (kernel // 2, kernel // 2))).T
    torch.testing.assert_close(projection(Sequences.stack([Features(frames)])).frames[0], expected)
