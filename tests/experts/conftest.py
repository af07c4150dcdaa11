import pytest

from tests.experts.small import EXPERTS, copy_small_corpus


@pytest.fixture(scope="session", params=EXPERTS)
def expert_run(request, train, demo, tmp_path_factory):
    folder = copy_small_corpus(demo, tmp_path_factory.mktemp("data"))
    return train(request.param, data_folder=folder)
