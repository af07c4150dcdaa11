"""Plugin-based speech emotion recognition for SpeechBrain."""

import os
from typing import TYPE_CHECKING, Any

from ser_plugins.errors import SerError

if TYPE_CHECKING:
    from ser_plugins.inference.classifier import EmotionClassifier

__all__ = ["EmotionClassifier", "SerError"]

# On a CPU, torch keeps a compiled convolution for each of the last 1,024 input lengths. No two
# clips have one length, so memory would grow by gigabytes for no gain.
os.environ.setdefault("LRU_CACHE_CAPACITY", "32")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")


def __getattr__(name: str) -> Any:
    """Import the classifier, and torch with it, only when it is asked for."""
    if name == "EmotionClassifier":
        from ser_plugins.inference.classifier import EmotionClassifier

        return EmotionClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
