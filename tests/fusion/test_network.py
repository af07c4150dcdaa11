"""How the fusion and the probe share an answer."""

import pytest
import torch

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.fusion import Concatenation, FusionNetwork, RidgeProbe
from ser_plugins.levels import EncoderLevel, Wav2Vec2


@pytest.fixture
def make(tiny_encoder):
    def network(fusion_share, **options):
        torch.manual_seed(0)
        level = EncoderLevel(Wav2Vec2(str(tiny_encoder), layers=1), **options)
        parts = Conditioner(), {"encoder": level}, Concatenation(), RidgeProbe()
        model = FusionNetwork("abc", *parts, fusion_share=fusion_share).eval()
        model.probe.weight[-1] = torch.tensor([1.0, 0, 0])
        model.emotion.bias.data = torch.tensor([0, 1.0, 0])
        return model

    return network


def clips_of_each_emotion(count):
    posteriors = (3 * torch.eye(3).repeat(count, 1)).softmax(1)
    return {"posteriors": posteriors, "enrolment_logits": torch.randn(3 * count, 3)}


def logits(model):
    return model(model.extract_batch([torch.randn(4000)])).logits[0].tolist()


def test_the_fusion_has_its_share_once_it_has_begun_to_learn(make):
    model = make(0.25)
    assert logits(model) == [1, 0, 0]
    model.begin_epoch(1)
    assert logits(model) == [0.75, 0.25, 0]
    assert logits(model.train()) == [0, 1, 0]


def test_a_step_of_the_fusion_alone_spends_nothing_on_the_probe(make):
    model = make(0.25).train()
    model.probe.register_forward_hook(lambda *_: pytest.fail("the probe was run"))
    assert logits(model) == [0, 1, 0]


def test_a_subclass_may_have_encoders_and_a_temperature_of_its_own(make):
    model = make(0.25)
    model.encoders = torch.nn.ModuleList([torch.nn.Identity()])
    assert len(model.encoders) == 1
    model.temperature = torch.nn.Parameter(torch.tensor(5.0))
    model.load_state_dict(model.state_dict())
    posteriors = torch.rand(2, 3)
    assert torch.equal(model.decide({"posteriors": posteriors}), posteriors)


def test_a_tuned_encoder_learns_through_the_probe_too(make):
    model = make(0.25, freeze=False).train()
    model.begin_epoch(1)
    assert logits(model) == [0.75, 0.25, 0]


def test_without_a_share_the_fusion_is_a_correction(make):
    assert logits(make(None)) == logits(make(None).train()) == [1, 1, 0]


@pytest.mark.parametrize("random_head", [False, True])
def test_a_random_head_is_drawn_once_as_training_starts(make, random_head):
    model = make(0.25)
    model = FusionNetwork(**model.settings() | {"random_head": random_head})
    assert not model.emotion.weight.any()
    model.begin_epoch(1)
    drawn = model.emotion.weight.clone()
    model.begin_epoch(1)  # as when training goes on from a saved model
    assert drawn.any() == random_head and torch.equal(model.emotion.weight, drawn)


def test_a_model_without_its_untrained_fusion_answers_the_same(make):
    model, waveform = make(0.25), torch.randn(4000)
    model.calibrate(2.0)
    alone = model.without_unused_fusion()
    assert alone.fuser is None and not alone.auxiliary_heads
    assert torch.equal(alone.decide(alone.run(waveform)), model.decide(model.run(waveform)))
    model.begin_epoch(1)
    assert model.without_unused_fusion() is model


def test_a_share_past_one_is_refused(make):
    with pytest.raises(SettingsError, match="from 0 to 1"):
        make(30)


def test_enrolment_clips_of_one_emotion_change_nothing(make):
    model = make(0.25)
    model.probe.half_trust.fill_(3)
    clips = clips_of_each_emotion(10)
    plain = model.decide(clips)
    same, mixed = ({n: rows[at] for n, rows in clips.items()} for at in (slice(0, 30, 3), slice(9)))
    torch.testing.assert_close(model.decide_enrolled(clips, same), plain)
    assert (model.decide_enrolled(clips, mixed) - plain).abs().max() > 0.1


def test_enrolment_takes_away_what_all_of_a_speakers_clips_share(make):
    model = make(0.25)
    model.probe.half_trust.fill_(3)
    clips = clips_of_each_emotion(3)
    shifted = clips | {"enrolment_logits": clips["enrolment_logits"] + torch.tensor([5, 0, 0])}
    expected = model.decide_enrolled(clips, clips)
    torch.testing.assert_close(model.decide_enrolled(shifted, shifted), expected)


def test_an_untrained_fusion_neither_runs_nor_reaches_the_outputs(make):
    model, waveform = make(0.25), torch.randn(4000)
    calls = []
    model.fuser.register_forward_hook(lambda *_: calls.append(1))
    outputs = model.run(waveform)
    assert list(outputs) == ["embeddings", "posteriors", "enrolment_logits"] and not calls
    statistics = model.extract(model.conditioner(waveform)[0])["encoder"].statistics
    assert torch.isin(outputs["embeddings"], statistics).all()
    model.begin_epoch(1)
    assert model.run(waveform)["gender"].sum().item() == pytest.approx(1) and calls


def test_a_training_clip_loses_whole_channels(make):
    model = make(0.25, stride=2, standardize=True, dropout=0.5)
    level, features = model.levels["encoder"], model.extract_batch([torch.randn(4000)])["encoder"]
    level.observe(features)
    whole, thinned = level(features).frames[0], level.train()(features).frames[0]
    assert len(whole) == features.lengths // 2
    torch.testing.assert_close(whole.mean(0), torch.zeros(level.width), atol=1e-4, rtol=0)
    kept = thinned.any(0)
    assert 0 < kept.sum() < level.width
    torch.testing.assert_close(thinned, 2 * whole * kept)
