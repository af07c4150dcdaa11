"""Opening either kind of model. Only a model folder imports torch."""

from pathlib import Path

from ser_plugins.inference.location import locate_model, locate_starter
from ser_plugins.inference.predictor import Predictor


def open_model(source: str | Path | None = None) -> Predictor:
    """A model folder, a run's folder, a hub name or an `.onnx` file. By default, the starter."""
    source = locate_starter() if source is None else source
    if Path(source).suffix.lower() == ".onnx" and not Path(source).is_dir():
        from ser_plugins.inference.exported import ExportedModel

        return ExportedModel(Path(source))
    folder = locate_model(source)  # first, so that a wrong name does not wait for torch

    from ser_plugins.inference.classifier import EmotionClassifier

    return EmotionClassifier.from_hparams(folder)
