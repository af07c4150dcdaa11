import pytest


@pytest.fixture(scope="session")
def steady(tmp_path_factory):
    """An hparams file whose model draws no random numbers, so that devices can be compared."""
    (path := tmp_path_factory.mktemp("hparams") / "steady.yaml").write_text(
        "level: !new:ser_plugins.levels.MfccLevel {hidden: 4, dropout: 0.0, standardize: true}\n"
        "model: !name:ser_plugins.fusion.FusionNetwork\n"
        "  conditioner: !new:ser_plugins.audio.conditioning.Conditioner\n"
        "  levels: {mfcc: !ref <level>}\n"
        "  fuser: !new:ser_plugins.fusion.Concatenation {width: 3}\n"
        "  alpha_mode: uncertainty\n"  # a weight that only the loss uses
        "opt_class: !name:torch.optim.SGD {lr: 0.1, momentum: 0.9}\n"
    )
    return path
