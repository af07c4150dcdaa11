import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from ser_plugins.corpora import Clip, Dataset, LeftOut
from ser_plugins.evaluation import breakdown
from ser_plugins.evaluation.metrics import final_score, summary
from ser_plugins.evaluation.outputs import describe_data, write_outputs
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.report.axes import Axis

MARKUP = ["<img src=x onerror=alert(1)>", '"><script>a</script>', "$\\frac{a}{b$ {{ 7 * 7 }}"]
LONG = [f"{'غضب شديد' if i % 2 else 'раздражение' * 8} {i}" for i in range(27)]

WORKED = Predictions(
    ["a", "b", "unseen"],
    [
        Clip(Path("/home/me/calls/x/1.wav"), "a", "x", "female"),
        Clip(Path("/home/me/calls/x/2.wav"), "a", "x", "female"),
        Clip(Path("/home/me/calls/x/3.wav"), "b", "x", "female"),
        Clip(Path("/home/me/calls/y/4.wav"), "b", "y", "male", start=1, end=2.5),
        Clip(Path("/home/me/calls/5.wav"), "b"),
    ],
    np.array([[0.92, 0.08, 0], [0.35, 0.65, 0], [0, 1, 0], [0.84, 0.16, 0], [0.45, 0.55, 0]]),
)


def report(folder, predictions, left_out=(), model=None, **further):
    dataset = Dataset("calls", predictions.clips, list(left_out))
    metrics = final_score(predictions) | describe_data(dataset, []) | further
    write_outputs(folder, dataset, [predictions], metrics, model or {})
    return folder / "report.html"


def at_random(labels, clips, speakers):
    random = np.random.default_rng(0)
    made = [
        Clip(
            Path(f"{MARKUP[0]}{i}\udcff.wav"), labels[i % len(labels)], speakers[i % len(speakers)]
        )
        for i in range(clips)
    ]
    return Predictions(labels, made, random.dirichlet([0.3] * len(labels), clips))


def words(file, section=None):
    """The text of the page's header, or of one section, on one line."""
    pattern = f'<section id="{section}">(.*?)</section>' if section else "<header>(.*?)</header>"
    markup = re.search(pattern, file.read_text("utf-8"), re.DOTALL)[1]
    return " ".join(re.sub("<[^>]*>", " ", markup).split())


def test_the_page_shows_a_case_worked_out_on_paper(tmp_path):
    page = report(tmp_path, WORKED, [LeftOut(Path("/home/me/calls/6.wav"), "no label")] * 2)
    assert all(
        figure in words(page) for figure in ("58.3%", "60.0%", "5 test clips from 2 speakers")
    )
    assert words(page, "confusion").endswith("a b unseen a 50 50 b 33 67")
    assert words(page, "classes").endswith("a 2 50.0 50.0 50.0 b 3 66.7 66.7 66.7")
    assert words(page, "speakers").endswith("y 1 0.0 0.0 x 3 75.0 66.7")
    assert words(page, "genders").endswith("female 3 75.0 66.7 male 1 0.0 0.0")
    assert "none 100.0 60.0 0.5 100.0 60.0 0.6 80.0 50.0 0.7 60.0 66.7" in words(page, "confidence")
    assert words(page, "mistakes").endswith("b a y y/4.wav 1.0 s to 2.5 s 84.0 a b x x/2.wav 65.0")
    assert words(page, "left-out").endswith("no label 6.wav 2")
    assert "/home/me" not in page.read_text("utf-8")


def test_a_clip_at_the_threshold_is_kept():
    (point,) = breakdown.coverage(WORKED, np.array([0.92]))
    assert point == (2 / 5, 1, 0.92)


def test_the_breakdown_agrees_with_the_scores():
    predictions = at_random(list("abcde"), 300, ["x"])
    expected = precision_recall_fscore_support(
        predictions.targets, predictions.predicted, average=None
    )
    found = [(c.precision, c.recall, c.f1, c.clips) for c in breakdown.by_class(predictions)]
    assert np.allclose(found, np.transpose(expected))
    gaps = [abs(b.confidence - b.accuracy) * b.clips for b in breakdown.reliability(predictions)]
    assert sum(gaps) / 300 == pytest.approx(final_score(predictions)["ece"])


@pytest.mark.parametrize("values", [[0], [1], [0.7, 0.7], [0.31, 0.98], [0, 600], [3e9, 3e9]])
def test_an_axis_spans_its_values_with_a_few_distinct_ticks(values):
    axis = Axis(values)
    assert all(0 <= axis.place(value, 100) <= 100 for value in values)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7


def of_corpora(**answers):
    """Each corpus's clips, as pairs of a label and an answer: `ab` is an a that was called b."""
    pairs = [(corpus, *pair) for corpus, text in answers.items() for pair in text.split()]
    clips = [Clip(Path(f"{i}.wav"), label, corpus=name) for i, (name, label, _) in enumerate(pairs)]
    return Predictions(["a", "b"], clips, np.eye(2)[[int(pair[2] == "b") for pair in pairs]])


CORPORA = of_corpora(studio="aa aa aa ba", calls="aa ab bb bb", books="aa aa aa aa ab")


def test_the_mean_over_corpora_leaves_out_one_with_a_single_label():
    scores = final_score(CORPORA)
    figures = {name: (own["ua"], own["wa"]) for name, own in scores["by_corpus"].items()}
    assert figures == {"studio": (0.5, 0.75), "calls": (0.75, 0.75), "books": (0.8, 0.8)}
    assert scores["mean_corpus_ua"] == 0.625
    assert summary(scores).endswith("mean UA over corpora 62.5%")
    assert "mean_corpus_ua" not in final_score(of_corpora(books="aa", rants="bb"))
    assert "by_corpus" not in final_score(of_corpora(calls="aa bb"))


def test_four_like_corpora_halve_the_margins_of_the_mean():
    scores = final_score(of_corpora(**dict.fromkeys("wxyz", "aa ab bb bb " * 5)))
    margins = np.array(scores["by_corpus"]["w"]["intervals"]["ua"]) - 0.75
    assert scores["intervals"]["mean_corpus_ua"] == pytest.approx(0.75 + margins / 2)


def test_loco_leads_with_the_mean_over_corpora_and_names_each_folds_corpus(tmp_path):
    speakers = {f"{part}_speakers": [] for part in ("train", "valid", "test")}
    folds = [speakers | {"history": [], "valid": {"ua": 0.5}, "ua": 0.5}] * 3
    page = report(tmp_path / "loco", CORPORA, protocol="loco", folds=folds)
    assert re.search(r"Mean UA each corpus counts alike 62\.5%.* UA each class", words(page))
    assert "trained only on the others" in words(page)
    assert re.search("1 studio .* 2 calls .* 3 books", words(page, "protocol"))
    assert json.loads((tmp_path / "loco/metrics.json").read_text())["mean_corpus_ua"] == 0.625

    page = report(tmp_path / "kfold", CORPORA, protocol="kfold", folds=folds)
    assert "corpus" not in words(page)
    assert re.search(r"is 62\.5 .* books 5 1 80\.0 80\.0 calls", words(page, "corpora"))


def test_any_restricted_corpus_among_several_is_noted_at_the_top(tmp_path):
    top = words(report(tmp_path, WORKED, model={"licence": "CC BY 4.0; CC BY-NC-SA 4.0"}))
    assert "under CC BY-NC-SA 4.0, a non-commercial, share-alike licence" in top
    assert "under CC BY 4.0" not in top


def test_caveats_stand_at_the_top(tmp_path):
    model = {"licence": "CC BY-NC", "notes": ["Its licence allows research.", "Of its own run."]}
    facts = {"speaker_independent": False, "licence": "ODbL", "notes": ["Few."], "degrade": "codec"}
    top = words(report(tmp_path, WORKED, model=model, **facts)).partition("UA")[0]
    for caveat in ("Not speaker-independent", "ODbL", "CC BY-NC", "research", "Few.", "codec"):
        assert caveat in top
    assert "own run" not in top


def test_a_run_has_its_report_and_gains_one_if_it_lacks_it(run, train, tmp_path):
    page, metrics = run.path / "report.html", json.loads(run.metrics.read_text())
    low, high = metrics["intervals"]["ua"]
    assert f"{metrics['ua']:.1%} {100 * low:.1f} to {100 * high:.1f}" in words(page)
    assert "Synthetic audio" in words(page)
    assert all(title in words(page, "curves") for title in ("Training loss", "Validation UA"))
    assert ", ".join(metrics["folds"][0]["test_speakers"]) in words(page, "protocol").replace(
        " ,", ","
    )
    assert f"{100 * metrics['enrolment']['5 clips']['ua']:.1f}" in words(page, "enrolment")
    older = shutil.copytree(run.path, tmp_path / "run", ignore=shutil.ignore_patterns("*.html"))
    train(epochs=2, output_folder=older)
    assert (older / "report.html").read_bytes() == page.read_bytes()


def test_an_ensembles_report_compares_members_and_rules(train, few_clips):
    members = [train(manifest=few_clips, epochs=0, seed=seed).path for seed in (0, 1)]
    run = train("ensemble", members=members)
    soft = json.loads(run.metrics.read_text())["ensemble"]["rules"]["soft"]
    table = words(run.path / "report.html", "ensemble")
    assert f"soft saved rule {100 * soft['ua']:.1f}" in table
    assert "cross_fusion#2 member" in table


def test_only_the_first_folds_have_curves(run, tmp_path):
    (fold,) = json.loads(run.metrics.read_text())["folds"]
    page = report(tmp_path, WORKED, folds=[fold] * 40, protocol="loso")
    assert page.read_text("utf-8").count("<title>Fold 30</title>") == 3
    assert "<title>Fold 31</title>" not in page.read_text("utf-8")
    assert "the other 10" in words(page, "protocol")


@pytest.mark.parametrize(
    ("speakers", "said"),
    [
        ([None], "names no speakers"),
        (["x"], "x 4,000"),
        ([*map(str, range(2000))], "2,000 speakers"),
    ],
)
def test_the_page_stays_small_with_any_number_of_speakers(tmp_path, speakers, said):
    left_out = [LeftOut(Path(f"{i}.wav"), f"reason {i}") for i in range(1000)]
    page = report(tmp_path, at_random(["a", "b"], 4000, speakers), left_out)
    assert said in words(page, "speakers")
    assert words(page, "left-out").endswith("other reasons 970")
    assert page.stat().st_size < 50_000


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_in_a_browser_odd_names_stay_text_nothing_is_fetched_and_the_page_fits(tmp_path):
    from playwright.sync_api import sync_playwright

    predictions = at_random([*MARKUP, *LONG], 300, MARKUP)
    left_out = [LeftOut(Path(MARKUP[1]), MARKUP[0])]
    file = report(tmp_path, predictions, left_out, notes=MARKUP, data=LONG[0], hparams=MARKUP[1])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert requests == [file.as_uri()]
        assert page.locator("script, img, audio, link, [onerror]").count() == 0
        assert page.locator("#classes td:first-child").all_inner_texts() == predictions.labels
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
