"""Each speaker's mean offset from the emotions' means, which enrolment subtracts."""

import math

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ser_plugins.fusion.ridge import Ridge

MIN_SPEAKERS = 3


def solve_centred(ridge: Ridge, penalty: float) -> Tensor:
    """`ridge.solve` on speaker-centred features, as dual coefficients of the uncentred rows."""
    membership = _membership(ridge.rows.emotions, ridge.rows.speakers)
    offsets = _offsets(ridge.rows.emotions, membership)
    gram = ridge.gram - membership @ (offsets @ ridge.gram)
    gram.addmm_(gram @ offsets.T, membership.T, alpha=-1)
    duals = ridge.solve(penalty, ridge.rows.speakers, gram)
    return duals - offsets.T @ (membership.T @ duals)


def clips_for_half_trust(scores: Tensor, emotions: Tensor, speakers: Tensor) -> float:
    """The within-speaker variance of held-out scores, over their between-speaker variance."""
    membership = _membership(emotions, speakers)
    if membership.shape[1] < MIN_SPEAKERS:
        return math.inf
    offsets = _offsets(emotions, membership) @ scores
    return float((scores - membership @ offsets).var(0).sum() / offsets.var(0).sum())


def _membership(emotions: Tensor, speakers: Tensor) -> Tensor:
    """[rows, speakers], one-hot, less speakers with one emotion, whose offset is confounded."""
    pairs = torch.stack([speakers, emotions], dim=1).unique(dim=0)
    names, emotion_counts = pairs[:, 0].unique(return_counts=True)
    return (speakers[:, None] == names[emotion_counts > 1]).float()


def _offsets(emotions: Tensor, membership: Tensor) -> Tensor:
    """[speakers, rows]: the linear map to each speaker's mean residual from the class means."""
    classes = one_hot(emotions.unique(return_inverse=True)[1]).float()  # -1 is one too
    averaging = (membership / membership.sum(0)).T
    return averaging - (averaging @ classes) @ (classes / classes.sum(0).clamp(min=1)).T
