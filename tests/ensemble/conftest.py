import pytest

from tests.experts.small import EXPERTS, copy_small_corpus


@pytest.fixture(scope="session")
def small_corpus(demo, tmp_path_factory):
    return copy_small_corpus(demo, tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def ensemble(train, small_corpus):
    """A holdout run of the default ensemble and its experts. Tests must not change it."""
    return train("ensemble", data_folder=small_corpus)


@pytest.fixture(scope="session")
def experts(ensemble):
    return [ensemble.path / "members" / name for name in EXPERTS]


@pytest.fixture(scope="session")
def kfold_runs(train, small_corpus):
    """Two runs of expert 2 that differ in their seed, with data options for others to inherit."""
    data = {"data_folder": small_corpus, "labels": "angry,sad", "protocol": "kfold", "folds": 2}
    return [train("expert2_gru", seed=seed, **data).path for seed in (0, 1)]
