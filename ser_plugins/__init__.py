"""Plugin-based speech emotion recognition for SpeechBrain."""

from typing import TYPE_CHECKING, Any

from ser_plugins.errors import SerError

if TYPE_CHECKING:
    from ser_plugins.inference.classifier import EmotionClassifier

__all__ = ["EmotionClassifier", "SerError"]


def __getattr__(name: str) -> Any:
    """Import the classifier, and torch with it, only when it is asked for."""
    if name == "EmotionClassifier":
        from ser_plugins.inference.classifier import EmotionClassifier

        return EmotionClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
