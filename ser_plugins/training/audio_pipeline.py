"""The dataio pipeline from a training clip to the segments that the extractors are given."""

import numpy as np
import torch
from speechbrain.utils.data_pipeline import DataPipeline, provides, takes
from torch import Tensor

from ser_plugins.audio import passages, stream_audio
from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.audio.samples import join
from ser_plugins.audio.speech import SpokenPassages
from ser_plugins.corpora import Clip
from ser_plugins.training.augmentation import Augmentation


def audio_pipeline(conditioner: Conditioner, augmentation: Augmentation) -> DataPipeline:
    """From a `clip` and a `view` to its `segments`. View 0 is the clip as it is.

    Items return lists: SpeechBrain's generator items keep state, and threads share this pipeline.
    """

    @takes("clip")
    @provides("sig")
    def read(clip: Clip) -> np.ndarray:
        return join(stream_audio(clip.path, clip.start, clip.end, channel=clip.channel))

    @takes("sig")
    @provides("speech")
    def keep_speech(sig: np.ndarray) -> list[np.ndarray]:
        # Someone labelled this clip, so it counts even if no speech is found in it.
        return list(SpokenPassages([sig])) or list(passages([sig]))

    @takes("speech", "clip", "view")
    @provides("augmented")
    def augment(speech: list[np.ndarray], clip: Clip, view: int) -> list[np.ndarray]:
        # After the detector, which is surer on clean audio.
        return [augmentation(part, clip.digest, view) for part in speech] if view else speech

    @takes("augmented")
    @provides("segments")
    def cut(augmented: list[np.ndarray]) -> list[Tensor]:
        return [segment for part in augmented for segment in conditioner(torch.tensor(part))]

    return DataPipeline(["clip", "view"], [read, keep_speech, augment, cut], ["segments"])
