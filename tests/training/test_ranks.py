"""Two CPU processes under `torchrun`, which talk over loopback."""

import csv
import json
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")

TORCHRUN = "-m torch.distributed.run --nproc_per_node 2 --rdzv_backend c10d"
LOOPBACK = "--rdzv_endpoint 127.0.0.1:0 --local_addr 127.0.0.1"
MODELS = ["cross_fusion", "cross_fusion_paper", "co_attention"]
MODELS += ["expert1_cnn", "expert2_gru", "expert3_crnn"]
# Batches of three leave a rank with less, or with nothing, and gradients are left over.
STEADY = {"epochs": 2, "batch_size": 3, "grad_accumulation_factor": 3, "weight_averaging": 0.5}
STEADY |= {"protocol": "kfold", "folds": 2, "calibrate": True}


@pytest.fixture(scope="module")
def runs(python, hparams, steady, few_clips, tiny_encoder, tmp_path_factory):
    """The folder of every run, all made by one launch."""
    root = tmp_path_factory.mktemp("ranks")
    small = {"encoder": tiny_encoder, "alexnet_weights": None, "epochs": 1, "refit": False}
    plans = {
        name: (name, {k: small[k] for k in small if k in known(hparams(name))}) for name in MODELS
    }
    plans["steady"] = (steady, STEADY)
    plans["normed"] = (steady, {"level": "!new:__main__.Normed", "epochs": 1, "batch_size": 2})
    common = {"manifest": few_clips, "device": "cpu", "noprogressbar": True}
    listed = [
        (
            str(source),
            {k: str(v) for k, v in (common | own | {"output_folder": root / name}).items()},
        )
        for name, (source, own) in plans.items()
    ]
    listed.append((listed[-1][0], listed[-1][1] | {"seed": "1", "overwrite": "true"}))
    script = Path(__file__).with_name("on_ranks.py")
    arguments = [*TORCHRUN.split(), *LOOPBACK.split(), script, json.dumps(listed)]
    python(*arguments, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS=1)
    return root


def known(hparams):
    return {*hparams.values, *type(hparams.settings).model_fields}


def table(folder):
    rows = list(csv.DictReader((folder / "predictions.csv").read_text().splitlines()))
    return [row["path"] for row in rows], [float(row["p_sad"]) for row in rows]


@pytest.mark.parametrize("name", [*MODELS, "normed"])
def test_it_trains_and_one_rank_writes(runs, name):
    assert [folder.name for folder in (runs / name).iterdir()] == ["rank-0"]
    (fold,) = json.loads((runs / name / "rank-0" / "metrics.json").read_text())["folds"]
    assert fold["history"][-1]["train_loss"] > 0
    paths, _ = table(runs / name / "rank-0")
    assert len(paths) == len(set(paths)) == 2


def test_ranks_replace_a_run(runs):
    assert json.loads((runs / "normed/rank-0/run.json").read_text())["identity"]["seed"] == 1
    assert not (runs / "normed/rank-0/.replacement").exists()


def test_two_ranks_give_the_result_of_one(runs, train, steady, few_clips):
    one, two = (
        train(steady, manifest=few_clips, device="cpu", **STEADY).path,
        runs / "steady/rank-0",
    )
    assert table(two) == (table(one)[0], pytest.approx(table(one)[1], abs=1e-4))
    weights = [load_file(folder / "model" / "model.safetensors") for folder in (one, two)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-3)
    losses = [
        [row["train_loss"] for row in json.loads(path.read_text())["history"]]
        for path in (one / "folds/1.json", two / "folds/1.json")
    ]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
