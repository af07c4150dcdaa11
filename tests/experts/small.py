"""Little enough audio for openSMILE to get through in a few seconds."""

import shutil

EXPERTS = ["expert1_cnn", "expert2_gru", "expert3_crnn"]
LABELS = ["angry", "happy", "neutral", "sad"]


def copy_small_corpus(demo, folder):
    """One take of each emotion, by six of the demo corpus's speakers."""
    for clip in demo.clips:
        if clip.path.stem.endswith("_1") and not clip.speaker.endswith("4"):
            shutil.copy(clip.path, folder)
    return folder
