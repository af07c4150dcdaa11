import pytest
import torch

from ser_plugins.devices import choose_device
from ser_plugins.errors import SettingsError


@pytest.mark.parametrize(
    "name", ["mps", "xpu:0", "gpu", "CUDA", "cuda:one", "cuda:-1", "cpu:x", ""]
)
def test_another_device_is_refused_by_name(name):
    with pytest.raises(SettingsError, match=f"'{name}' is not supported: give cpu, cuda or cuda:N"):
        choose_device(name)


def test_a_cuda_device_must_exist(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    asked = ["cuda", torch.device("cuda", 1), torch.device("cpu")]
    assert [*map(choose_device, asked)] == ["cuda", "cuda:1", "cpu"]
    with pytest.raises(SettingsError, match="cuda:2: this machine has no such CUDA device"):
        choose_device("cuda:2")
