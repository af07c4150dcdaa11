"""Fusers, heads, and the network that joins them to the levels."""

from ser_plugins.fusion.base import Fuser
from ser_plugins.fusion.co_attention import CoAttention
from ser_plugins.fusion.concatenation import Concatenation
from ser_plugins.fusion.cross_level import CrossLevelAttention
from ser_plugins.fusion.network import FusionNetwork
from ser_plugins.fusion.probe import RidgeProbe

__all__ = [
    "CoAttention",
    "Concatenation",
    "CrossLevelAttention",
    "Fuser",
    "FusionNetwork",
    "RidgeProbe",
]
