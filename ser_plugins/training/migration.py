"""Bringing what earlier versions stored in a run folder up to date, as it is read."""

from collections.abc import Mapping, Sequence
from typing import Any

from ser_plugins.corpora import Clip
from ser_plugins.evaluation.predictions import TaskPredictions
from ser_plugins.plugins import describe
from ser_plugins.training.settings import NOT_IDENTITY, RunSettings

LATER_SETTINGS = {
    *("one_view_per_epoch", "weight_averaging", "calibrate", "refer_to_encoders", "min_epochs"),
    "majority",
}


def upgrade_identity(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run from before a setting existed had that setting's default."""
    return RunSettings().model_dump(exclude=NOT_IDENTITY) | dict(stored)


def member_identity(identity: Mapping[str, Any]) -> dict[str, Any]:
    """An identity as format 1 had it, where it can be: ensembles store a hash of their members'."""
    kept = {name: value for name, value in identity.items() if value or name not in LATER_SETTINGS}
    return {"precision": "fp32"} | kept


def upgrade_predictions(stored: dict[str, Any], clips: Sequence[Clip]) -> dict[str, Any]:
    """A fold's file used to name each clip's predicted gender, and had fewer entries."""
    from ser_plugins.tasks import Gender  # imports torch, and registers the built-in tasks

    stored = {"distances": None, "parts": {}, "ratings": {}} | stored
    if "auxiliary" in stored or stored["genders"] is None:
        return {"auxiliary": {}} | stored
    task = Gender()
    one_hot = [[float(name == gender) for name in task.classes] for gender in stored["genders"]]
    genders = TaskPredictions.of(task, clips, one_hot)
    return stored | {"auxiliary": {task.name: describe(genders._asdict())}}


def upgrade_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """An expert used to hold its weights' average as a second copy of its layers."""
    state, latest = checkpoint["network"], "layers.latest."
    if (steps := state.get("layers.average.n_averaged")) is None:
        return checkpoint
    (group, *_) = checkpoint["optimizer"]["param_groups"]
    names = [name.removeprefix(latest) for name in state if name.startswith(latest)]
    average = [state[f"layers.average.module.{name}"] for name in names]
    del group["params"][len(names) :]
    network = {name: value for name, value in state.items() if not name.startswith("layers.")}
    network |= {f"layers.{name}": state[latest + name] for name in names}
    return checkpoint | {"network": network, "average": {"steps": int(steps), "average": average}}
