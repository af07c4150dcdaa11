import torch

from ser_plugins.training.migration import upgrade_checkpoint


def test_an_experts_two_copies_become_its_weights_and_their_average():
    network = {"pca.mean": 1, "layers.latest.head.bias": 2, "layers.average.module.head.bias": 3}
    network["layers.average.n_averaged"] = torch.tensor(7)
    upgraded = upgrade_checkpoint(
        {"network": network, "optimizer": {"param_groups": [{"params": [0, 1]}]}}
    )
    assert upgraded == {
        "network": {"pca.mean": 1, "layers.head.bias": 2},
        "optimizer": {"param_groups": [{"params": [0]}]},
        "average": {"steps": 7, "average": [3]},
    }
    assert upgrade_checkpoint(upgraded) == upgraded
