"""The offset that a new microphone, room or language adds to a model's scores."""

import numpy as np

MIXED, SKEWED = 0.55, 0.8  # shares of neutral answers, between which the correction fades out


def estimate_offset(scores: np.ndarray, neutral: int | None) -> np.ndarray:
    """From unlabelled clips' log probabilities, [clips, labels], what to subtract from them.

    In an even mix of emotions, the offset is the mean. Real calls are mostly neutral, and there
    the mean would invent emotions. So the emotions are always evened out among themselves, but
    neutral is lowered only as far as the clips then look mixed.

    Args:
        neutral: That label's index, if the model has it.
    """
    mean = scores.mean(0) - scores.mean()
    if neutral is None:
        return mean
    lead = mean[neutral] - np.delete(mean, neutral).mean()
    of_neutral = max(lead, 0) * np.eye(len(mean))[neutral]
    among_emotions = mean - of_neutral
    share = np.mean((scores - among_emotions).argmax(1) == neutral)
    return among_emotions + np.interp(share, [MIXED, SKEWED], [1, 0]) * of_neutral
