"""Several models as one, and the rules that combine their posteriors."""

from ser_plugins.ensemble.model import Ensemble
from ser_plugins.ensemble.rule import Rule
from ser_plugins.ensemble.schemes import FirstScheme, SecondScheme
from ser_plugins.ensemble.soft import SoftCombination
from ser_plugins.ensemble.vote import WeightedVote

__all__ = ["Ensemble", "FirstScheme", "Rule", "SecondScheme", "SoftCombination", "WeightedVote"]
