import math

import pytest
import torch
from torch.nn.functional import cross_entropy, pad

from ser_plugins.errors import SettingsError
from ser_plugins.fusion import CoAttention, Concatenation, CrossLevelAttention
from ser_plugins.fusion.base import TemporalConvolution
from ser_plugins.fusion.cross_level import CrossFusion
from ser_plugins.fusion.gender import GenderHead
from ser_plugins.levels import Features, Sequences, stack_levels
from ser_plugins.model import UNKNOWN

WIDTHS = {"a": 3, "b": 5, "c": 4}


def segment(lengths, widths=WIDTHS):
    pairs = zip(widths.items(), lengths, strict=False)
    return {name: Features(torch.randn(length, width)) for (name, width), length in pairs}


@pytest.mark.parametrize("widths", [WIDTHS, {"a": 3}])
@pytest.mark.parametrize("pooling", ["last", "statistics", "attention"])
@pytest.mark.parametrize("kind", ["one target", "all targets", "concatenation"])
def test_padding_changes_no_embedding(kind, pooling, widths):
    target = "a" if kind == "one target" else list(widths)
    fuser = CrossLevelAttention(target, width=6, heads=2, blocks=2, pooling=pooling)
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


def test_blocks_follow_equations_5_and_6():
    target, source = torch.randn(1, 4, 6), torch.randn(1, 7, 6)
    blocks = CrossFusion(width=6, heads=2, blocks=2, dropout=0.0)
    expected = target
    for block in blocks:
        weights = block.attention.heads.in_proj_weight.chunk(3)
        inputs = block.target_norm(expected), block.source_norm(source), block.source_norm(source)
        q, k, v = ((x @ w.T).chunk(2, -1) for x, w in zip(inputs, weights, strict=True))
        heads = [(q[h] @ k[h].mT / math.sqrt(3)).softmax(-1) @ v[h] for h in range(2)]
        attended = block.attention.heads.out_proj(torch.cat(heads, -1)) + block.target_norm(target)
        expected = block.feed_forward(block.output_norm(attended)) + block.output_norm(attended)
    torch.testing.assert_close(blocks(target, Sequences.stack([Features(source[0])])), expected)


def test_impossible_fusers_are_explained():
    with pytest.raises(SettingsError, match="'d' is not a level: a, b, c"):
        CrossLevelAttention("d").connect(WIDTHS)
    with pytest.raises(SettingsError, match="among 7 heads"):
        CrossLevelAttention(heads=7)
    fuser = CoAttention({"a": 2, "b": 3, "c": 4}, attended="c")
    fuser.connect(WIDTHS)
    with pytest.raises(SettingsError, match="expects 4 frames of c"):
        fuser(stack_levels([segment([2, 3, 5])]))


def test_fixed_alpha_weights_the_known_genders_only():
    logits, genders = torch.randn(3, 2), torch.tensor([0, 1, UNKNOWN])
    loss = GenderHead(4, 0.1, "fixed").loss(logits, genders)
    torch.testing.assert_close(loss, 0.1 * cross_entropy(logits[:2], genders[:2]))


@pytest.mark.parametrize("mode", ["fixed", "uncertainty"])
def test_no_known_gender_gives_no_loss(mode):
    assert GenderHead(4, 0.1, mode).loss(torch.randn(2, 2), torch.full([2], UNKNOWN)) == 0


def test_learned_alpha_settles_at_the_tasks_precision_rather_than_zero():
    head = GenderHead(4, 0.1, "uncertainty")
    assert head.log_alpha.exp().item() == pytest.approx(0.1)
    optimizer = torch.optim.SGD([head.log_alpha], lr=1.0)
    for _ in range(50):
        optimizer.zero_grad()
        head.loss(torch.zeros(1, 2), torch.tensor([0])).backward()
        optimizer.step()
    assert head.log_alpha.exp().item() == pytest.approx(1 / (2 * math.log(2)), rel=1e-3)


@pytest.mark.parametrize("kernel", [1, 3, 5])
def test_the_projection_is_a_conv1d(kernel):
    projection, frames = TemporalConvolution(4, 6, kernel), torch.randn(9, 4)
    expected = projection.convolution(pad(frames.T, (kernel // 2, kernel // 2))).T
    torch.testing.assert_close(projection(Sequences.stack([Features(frames)])).frames[0], expected)
