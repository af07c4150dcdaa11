from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from ser_plugins.studies.design import Row, Table
from ser_plugins.studies.markdown import PAIRED, tabulate
from ser_plugins.studies.results import measure
from tests.evaluation.test_comparison import answers, clips_of
from tests.studies.test_runner import read_rows

RIGHT = {"poor": [1, 0, 0, 0], "fair": [1, 1, 0, 0], "good": [1, 1, 1, 1]}
ROWS = [Row(name=name.title(), variant=name) for name in RIGHT]


def tabulated(speakers=(8, 8, 8), **options):
    table, results = Table(title="Rows", folds=[2], rows=ROWS, **options), []
    for row, count in zip(ROWS, speakers, strict=True):
        tested = answers(clips_of(count, 4), RIGHT[row.variant] * count)
        results.append(
            measure(table, row, SimpleNamespace(finish=lambda t=tested: t, folds=[1, 2]), None)
        )
    text = tabulate(table, results, [])
    return [[row.get(title) for title in PAIRED] for row in read_rows(text)], text


def test_rows_are_tested_against_the_first():
    (poor, _, good), text = tabulated()
    assert (poor, good) == (["–"] * 3, ["+75.0", "+75.0 to +75.0", "0.008"])
    assert text.count("The baseline is “Poor (2 folds)”, paired by speakers.") == 1


def test_of_several_baselines_the_best_is_taken():
    rows, _ = tabulated(baselines=["poor", "fair"])
    assert [row[0] for row in rows] == ["-25.0", "–", "+50.0"]


def test_too_few_speakers_and_other_clips_are_explained():
    (_, fair, good), text = tabulated(speakers=(3, 3, 4))
    assert (fair, good) == (["+25.0", "unbounded", "0.250"], ["–"] * 3)
    assert "Too few speakers" in text and "Good (2 folds) has other test clips" in text


def test_a_table_by_class_has_no_such_columns():
    assert tabulated(by_class=True)[0][0] == [None] * 3


@pytest.mark.parametrize(
    "options", [{"baselines": ["x"]}, {"baselines": ["poor"], "by_class": True}]
)
def test_a_baseline_that_would_not_be_used_is_refused(options):
    with pytest.raises(ValidationError, match="baseline"):
        Table(title="Rows", folds=[2], rows=ROWS, **options)
