import json
import re
import shutil
from dataclasses import replace

import pytest

from ser_plugins import EmotionClassifier
from ser_plugins.errors import ModelError
from ser_plugins.training.hparams import find_hparams

NAME = "someone/moods"
FILES = {".gitattributes", "README.md", "hyperparams.yaml", "model.json", "model.safetensors"}


@pytest.fixture
def publish(ser, run):
    return lambda *options, model=run.model: ser("publish", "--model", model, NAME, *options)


def test_a_model_comes_back_the_same_and_is_private(
    publish, hub, classifier, demo, monkeypatch, tmp_path
):
    status, _, err = publish()
    assert (status, set(hub.files(NAME)), hub.private[NAME]) == (0, FILES, True)
    assert "is private" in err
    clip = demo.clips[0].path
    assert EmotionClassifier.from_hparams(NAME).predict(clip) == classifier.predict(clip)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(ModelError, match="neither a folder nor a hub model"):
        EmotionClassifier.from_hparams(NAME, savedir=tmp_path / "stranger")


def test_speechbrains_own_class_loads_it_from_the_hub(publish, classifier, demo):
    from speechbrain.inference.classifiers import EncoderClassifier

    publish("--public")
    waveform = classifier.load_audio(demo.clips[0].path)[None]
    stock = EncoderClassifier.from_hparams(NAME).classify_batch(waveform)
    assert stock[0].allclose(classifier.classify_batch(waveform)[0], atol=1e-5)


def test_an_earlier_revision_still_loads(publish, model_with, ser, demo):
    first = re.search('revision="(.*)"', publish(model=model_with(ua=0.25))[1])[1]
    publish(model=model_with(ua=0.5))
    assert EmotionClassifier.from_hparams(NAME).about["ua"] == 0.5
    assert EmotionClassifier.from_hparams(NAME, revision=first).about["ua"] == 0.25
    assert EmotionClassifier.from_hparams(f"{NAME}@{first}").about["ua"] == 0.25
    assert ser("predict", "--model", f"{NAME}@{first}", demo.clips[0].path)[0] == 0
    with pytest.raises(ModelError, match="404"):
        EmotionClassifier.from_hparams(NAME, revision="v9")


def test_no_byte_names_a_local_file_or_a_speaker(train, demo, publish, ser, hub, tmp_path):
    (home := tmp_path / "SECRET_home").mkdir()
    chosen = {(c.speaker, c.label): c for c in demo.clips if c.label in ("angry", "sad")}
    clips = [
        replace(clip, path=shutil.copy(clip.path, home / f"SECRET_{number}.wav"))
        for number, clip in enumerate(chosen.values())
    ]
    rows = [f"{clip.path},{clip.label},SECRET_{clip.speaker}" for clip in clips]
    (manifest := home / "SECRET_calls.csv").write_text("\n".join(["path,label,speaker", *rows]))
    hparams = shutil.copy(find_hparams("cross_fusion"), home / "SECRET_idea.yaml")
    member = train(hparams, manifest=manifest, epochs=0)
    other = train(manifest=manifest, epochs=0)
    model = train("ensemble", members=[member.path, other.path]).model
    (model / "SECRET_notes.txt").write_text("SECRET")
    (model / "hyperparams.yaml").write_text("# SECRET")
    manifest.write_text(f"{manifest.read_text()}\n{demo.clips[0].path},SECRET_label,SECRET_x")
    ser("evaluate", "--model", model, "--manifest", manifest, "--output_folder", home / "scores")
    assert (model / "model.json").read_text().count("SECRET") == 2

    assert publish("--evaluation", home / "scores", model=model)[0] == 0
    sent = b"".join([*hub.received, *hub.files(NAME).values()])
    assert set(hub.files(NAME)) == FILES
    assert b"the model lacks their label" in sent
    assert b"SECRET" not in sent
    assert str(tmp_path.parent).encode() not in sent
    published = EmotionClassifier.from_hparams(NAME)
    assert (published.members, published.about["data"]) == (
        ["custom#1", "cross_fusion"],
        "private data",
    )
    local = EmotionClassifier.from_hparams(model)
    assert published.predict(clips[0].path).scores == local.predict(clips[0].path).scores


def test_a_dry_run_needs_no_token_and_shows_just_what_would_go(publish, hub, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("HF_TOKEN")
        status, shown, _ = publish("--dry-run")
    assert (status, hub.received) == (0, [])
    publish()
    for name in FILES - {".gitattributes"}:
        content = hub.files(NAME)[name]
        assert f"{name}, {len(content):,} bytes" in shown
        assert name == "model.safetensors" or content.decode() in shown


def test_a_missing_token_a_wrong_one_and_a_bad_name_are_explained(
    publish, ser, run, hub, monkeypatch
):
    for name in ("moods", "a/b/c", "some one/moods"):
        assert "such as user/name" in ser("publish", "--model", run.model, name)[2]
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in publish()[2]
    assert hub.received == []
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    status, _, err = publish()
    assert (status, hub.commits) == (1, {})
    assert "401" in err
    assert "hf_expired" not in err


@pytest.mark.parametrize("options", [(), ("--dry-run",)])
@pytest.mark.parametrize(
    ("licence", "hint"),
    [
        ("CC-BY-4.0", "did you mean cc-by-4.0?"),
        ("CC BY-NC-SA 4.0", "did you mean cc-by-nc-sa-4.0?"),
        ("proprietary", "give other"),
    ],
)
def test_a_licence_that_the_hub_lacks_is_refused_first(publish, hub, licence, hint, options):
    status, out, err = publish("--license", licence, *options)
    assert (status, out, hub.received) == (1, "", [])
    assert hint in err


def test_a_licence_of_the_hubs_goes_on_the_card(publish):
    assert "license: cc-by-4.0\n" in publish("--license", "cc-by-4.0", "--dry-run")[1]


@pytest.mark.parametrize("step", ["store", "commit"])
def test_a_failed_upload_leaves_the_earlier_model_and_can_be_repeated(
    publish, model_with, hub, step
):
    publish()
    before, hub.failing = hub.files(NAME), step
    status, out, err = publish(model=model_with(ua=0.125))
    assert (status, out, hub.files(NAME)) == (1, "", before)
    assert f"cannot publish to {NAME}" in err
    assert "Storage limit reached" in err
    hub.failing = None
    assert publish(model=model_with(ua=0.125))[0] == 0
    assert json.loads(hub.files(NAME)["model.json"])["about"]["ua"] == 0.125


def test_a_public_repository_gets_a_model_only_when_that_is_asked_for(publish, hub):
    hub.add(NAME, {}, private=False)
    assert "is public" in publish()[2]
    assert (hub.files(NAME), hub.blobs) == ({}, {})
    assert publish("--public")[0] == 0


def test_public_makes_a_new_repository_public_and_never_an_old_one(publish, ser, run, hub):
    ser("publish", "--model", run.model, "someone/new", "--public")
    publish()
    assert "make it public in its settings" in publish("--public")[2]
    assert hub.private == {"someone/new": False, NAME: True}


def test_another_kind_of_repository_is_neither_overwritten_nor_loaded(publish, hub):
    hub.add(NAME, {"config.json": b"{}", "model.safetensors": b"theirs"}, private=True)
    assert "holds something other" in publish()[2]
    assert hub.files(NAME)["model.safetensors"] == b"theirs"
    with pytest.raises(ModelError, match="not a ser-plugins model"):
        EmotionClassifier.from_hparams(NAME)


def test_a_damaged_model_is_not_published(publish, model_with, hub):
    weights = model_with() / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "cannot load the model" in publish(model=weights.parent)[2]
    assert hub.received == []
