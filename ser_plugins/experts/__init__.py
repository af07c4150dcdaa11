"""The three experts of the ensemble paper. openSMILE is imported only when expert 3 is built."""

from ser_plugins.experts.augmentation import Augmentation
from ser_plugins.experts.base import Expert, Objective
from ser_plugins.experts.cnn import DoubleChannelCnn
from ser_plugins.experts.crnn import Crnn, MultiLevelCrnn
from ser_plugins.experts.functionals import Functionals
from ser_plugins.experts.gru import AttentionGru
from ser_plugins.experts.pieces import ExpertSpectrogram, Pieces

__all__ = [
    "AttentionGru",
    "Augmentation",
    "Crnn",
    "DoubleChannelCnn",
    "Expert",
    "ExpertSpectrogram",
    "Functionals",
    "MultiLevelCrnn",
    "Objective",
    "Pieces",
]
