import html
import json
import re

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from ser_plugins import corpora
from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.inference.location import read_about
from ser_plugins.publishing import prepare_release
from ser_plugins.publishing.privacy import public_facts, refuse_paths

REAL = {"synthetic": False, "notes": []}
EMODB = REAL | {"data": "emodb", "licence": "CC BY 4.0"}
OPEN, CLOSED = "CC BY 4.0", "CC BY-NC-SA 4.0"


def trained_on(**licences):
    known = {name: licence for name, licence in licences.items() if licence}
    pooled = corpora.Dataset("", [], licences=known).licence
    return REAL | {"data": "+".join(licences), "licence": pooled, "licences": known}


def card_of(folder, **options):
    with prepare_release(folder, "someone/moods", **options) as files:
        return ModelCard(next(f for f in files if f.name == "README.md").read_text("utf-8"))


@pytest.fixture
def evaluation(run, tmp_path):
    """`evaluation(**metrics)`: a metrics.json such as `ser evaluate` writes for the run's model."""

    def write(**changes):
        metrics = json.loads(run.metrics.read_text())
        metrics |= REAL | {"model": {"log_loss": metrics["log_loss"]}, "speaker_independent": None}
        (tmp_path / "metrics.json").write_text(json.dumps(metrics | changes))
        return tmp_path / "metrics.json"

    return write


def test_the_card_has_metadata_scores_licences_and_limits(model_with, evaluation, hub):
    hub.add("maker/ears", {"README.md": b"---\nlicense: cc-by-sa-3.0\n---\n"})
    model = model_with(**EMODB, ua=0.9124, encoders=["maker/ears", "maker/gone"])
    other = evaluation(data="ravdess", licence="CC BY-NC-SA 4.0", ua=0.4567)
    card = card_of(model, evaluations=[other], licence="cc-by-4.0")
    assert (card.data.license, card.data.language) == ("cc-by-4.0", ["de"])
    assert card.data.base_model == ["maker/ears", "maker/gone"]
    recalls = [r for r in card.data.eval_results if r.metric_type == "recall"]
    assert {r.dataset_name: r.metric_value for r in recalls} == {"EmoDB": 0.9124, "RAVDESS": 0.4567}
    rows = [line.split(" | ") for line in card.text.splitlines() if line.startswith("| ")][2:]
    assert [(row[0], row[2][:6]) for row in rows] == [
        ("| EmoDB", "91.2 ("),
        ("| RAVDESS", "45.7 ("),
    ]
    for words in (
        'from_hparams("someone/moods")',
        "angry, happy, neutral, sad",
        "under CC BY 4.0",
        "maker/ears), under cc-by-sa-3.0",
        "maker/gone), under the terms on its own page",
        "acted speech",
        "in German",
        "no decision about a person",
    ):
        assert words in card.text


@pytest.mark.parametrize(
    ("about", "warning"),
    [
        ({}, "synthetic audio"),
        (EMODB | {"speaker_independent": False}, "not speaker-independent"),
    ],
)
def test_a_score_that_flatters_is_marked_and_kept_out_of_the_metadata(model_with, about, warning):
    card = card_of(model_with(**about))
    assert not card.data.eval_results
    assert warning in card.text


def test_a_model_from_before_encoders_and_intervals_were_recorded(model_with):
    file = model_with(**EMODB, protocol="kfold") / "model.json"
    description = json.loads(file.read_text())
    del description["about"]["encoders"], description["about"]["intervals"]
    file.write_text(json.dumps(description))
    text = card_of(file.parent).text
    assert "(wav2vec2) whose source and licence are not recorded" in text
    assert "cross-validation" in text
    assert "not recorded" not in card_of(file.parent, encoders=["maker/ears"]).text


def test_an_encoders_hub_name_is_saved_and_inherited_and_its_path_never(
    train, few_clips, tiny_encoder, hub
):
    hub.add("maker/ears", {file.name: file.read_bytes() for file in tiny_encoder.iterdir()})
    runs = [train(manifest=few_clips, encoder=e, epochs=0) for e in ("maker/ears", tiny_encoder)]
    runs.append(train("ensemble", members=[run.path for run in runs]))
    names = [read_about(run.model)["encoders"] for run in runs]
    assert names == [["maker/ears"], [], ["maker/ears"]]


def test_the_card_of_acted_and_ordinary_speech_in_several_languages(model_with):
    about = trained_on(emodb=OPEN, nemo=CLOSED, emospeech=CLOSED, librispeech=OPEN, ami=OPEN)
    by_corpus = {
        "nemo": {"ua": 0.6, "wa": 0.5, "labels": ["neutral", "sad"]},
        "ami": {"ua": 0.9, "wa": 0.9, "labels": ["neutral"]},
    }
    bounds = {key: [0.5, 0.7] for key in ("ua", "wa", "macro_f1", "mean_corpus_ua")}
    scores = {"mean_corpus_ua": 0.612, "intervals": bounds | {"clips": 9, "speakers": 3}}
    card = card_of(model_with(**about, **scores, protocol="loco", by_corpus=by_corpus))
    assert card.data.language == ["de", "pl", "en"]
    assert "non-commercial and share-alike" in card.text.partition("## Use")[0]
    for words in (
        "trained on EmoDB, nEMO, EmoSpeech, LibriSpeech and AMI,",
        "each corpus was tested by a model made from the others",
        "Mean UA over corpora: 61.2** (50.0 to 70.0)",
        "nEMO: UA 60.0 over 2 labels",
        "AMI: 90.0% of clips were called neutral",
        f"nEMO (Christop, LREC-COLING 2024), under {CLOSED}",
        f"LibriSpeech (Panayotov et al., ICASSP 2015), under {OPEN}",
        "any that is adapted from it",
        "acted speech (EmoDB, nEMO and EmoSpeech).",
        '(LibriSpeech and AMI) as neutral. **"Neutral" there is our assumption',
        "in German, Polish and English",
    ):
        assert words in card.text


def test_natural_speech_is_neither_acted_nor_assumed_to_be_neutral(model_with):
    text = card_of(model_with(**trained_on(msp_podcast="the MSP-Podcast academic licence"))).text
    assert "Data: MSP-Podcast, under" in text
    assert "from acted speech" not in text and "our assumption" not in text


def test_open_acted_data_brings_no_such_caveats_but_a_test_on_ordinary_speech_does(
    model_with, evaluation
):
    model = model_with(**trained_on(emodb=OPEN))
    assert not any(words in card_of(model).text for words in ("commercial", "assumption"))
    meetings = evaluation(**trained_on(ami=OPEN))
    assert 'AMI: "neutral" there is our assumption' in card_of(model, evaluations=[meetings]).text


def test_only_public_corpora_keep_their_own_scores_and_licences():
    about = trained_on(emodb=OPEN, ami=None, acme="Ours")  # this ami is someone's own manifest
    public = public_facts(about | {"by_corpus": {"emodb": 1, "ami": 2, "acme": 3}})
    assert public["data"] == "emodb+private data"
    assert (public["licences"], public["by_corpus"]) == ({"emodb": OPEN}, {"emodb": 1})


@pytest.mark.parametrize(
    ("licence", "dropped"),
    [
        ("apache-2.0", "non-commercial and share-alike"),
        ("cc-by-nc-4.0", "share-alike"),
        ("cc-by-sa-4.0", "non-commercial"),
        ("cc-by-nc-sa-4.0", None),
        ("other", None),
    ],
)
def test_a_licence_that_is_looser_than_any_corpus_gets_a_warning(
    model_with, caplog, licence, dropped
):
    card_of(model_with(**trained_on(emodb=OPEN, ravdess=CLOSED)), licence=licence)
    assert re.findall("does not keep the (.*) terms", caplog.text) == [dropped] * bool(dropped)


def test_labels_and_names_stay_text(model_with):
    labels = [
        "<img src=x>",
        "$x^2$ \\(y\\)",
        "*a* | [b](c) `d` # e",
        "_ч_ &lt;",
    ]
    card = card_of(model_with(**REAL, data="mine", labels=labels), data_name="a|b\n---\n<i>")
    page = MarkdownIt().enable("table").render(card.text)
    assert f"Its labels: {html.escape(', '.join(labels))}.</p>" in page
    assert "<td>a|b --- &lt;i&gt;</td>" in page
    assert not any(mark in card.text for mark in (" $", "\\("))
    assert card.data.eval_results[0].dataset_name == "a|b\n---\n<i>"


def test_only_known_entries_and_built_in_names_are_public():
    about = {
        "data": "emodb+acme+ravdess",  # the last is a manifest's name: it brought no licence
        "licence": "CC BY 4.0",
        "hparams": "acme_v2",
        "notes": ["The folder holds 3 labelled clips of acme, and the whole corpus 9: so."],
        "machine": "acme-laptop",
    }
    assert public_facts(about) == {
        "data": "emodb+private data",
        "licence": "CC BY 4.0",
        "hparams": "custom",
        "notes": ["The folder holds 3 labelled clips, and the whole corpus 9: so."],
    }


@pytest.mark.parametrize(
    "name", ["EmoDB", "RAVDESS", "NEMO", "IEMOCAP", "CremaD", "SAVEE", "TESS", "ESD", "MELD"]
)
def test_a_folder_that_is_named_like_a_corpus_stays_private(name):
    corpus = getattr(corpora, name)
    assert public_facts({"data": corpus.name, "licence": corpus.licence})["data"] == corpus.name
    assert public_facts({"data": corpus.name, "licence": None})["data"] == "private data"


@pytest.mark.parametrize("path", ["/home/me", "~/x", "../x", "C:\\x", "a/b/c", "weights/x.pt"])
def test_a_path_among_a_plugins_settings_is_refused(path):
    def describe(value):
        return {"about": {"labels": ["sad/low"]}, "model": {"settings": {"file": [value]}}}

    refuse_paths(describe("sad/low"))
    refuse_paths(describe("maker/ears-2.0"))
    with pytest.raises(ModelError, match="`file` looks like a local path"):
        refuse_paths(describe(path))


def test_only_an_evaluation_of_this_model_is_shown(run, evaluation):
    with pytest.raises(SettingsError, match="another model"):
        card_of(run.model, evaluations=[evaluation(model={"log_loss": 99})])
    with pytest.raises(SettingsError, match="make it with ser evaluate"):
        card_of(run.model, evaluations=[run.path])


def test_a_loco_run_from_its_manifests_to_its_card(train, demo, tmp_path):
    speakers = sorted({clip.speaker for clip in demo.clips})
    for name, own, labels, licence in [
        ("emospeech", speakers[:3], ("angry", "neutral"), CLOSED),
        ("acme", speakers[3:6], ("angry", "neutral"), ""),
        ("ami", speakers[6:], ("neutral",), OPEN),
    ]:
        clips = {(c.speaker, c.label): c.path for c in demo.clips}
        rows = (f"{clips[s, label]},{label},{s},{licence}\n" for s in own for label in labels)
        (tmp_path / f"{name}.csv").write_text("path,label,speaker,licence\n" + "".join(rows))
    run = train(manifest=list(tmp_path.glob("*.csv")), protocol="loco", epochs=0)
    metrics = json.loads(run.metrics.read_text())
    assert [f["ua"] for f in metrics["folds"]] == [c["ua"] for c in metrics["by_corpus"].values()]
    with prepare_release(run.model, "someone/moods") as files:
        text = "".join(file.read_text("utf-8") for file in files[:-1])
    assert all(words in text for words in ("EmoSpeech: UA", "(AMI) as neutral", "non-commercial"))
    assert "acme" not in text
