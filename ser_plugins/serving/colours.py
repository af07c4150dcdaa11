"""A colour for each label, the same in plots and on the page."""

from collections.abc import Sequence
from itertools import cycle

from ser_plugins.corpora.vocabulary import UNSURE

_USUAL = {
    "angry": "#e0484d",
    "happy": "#f0b020",
    "sad": "#3f7fe0",
    "neutral": "#8391a5",
    "fearful": "#9a62d8",
    "disgust": "#4ba84f",
    "surprised": "#ee7fb8",
    "calm": "#2ab5c0",
    "bored": "#ad8358",
    "excited": "#f2802e",
}
_UNSURE = "#c3c7cf"


def label_colours(labels: Sequence[str]) -> dict[str, str]:
    """The usual emotions keep their colours, and other labels take those that are left."""
    usual = {label: _USUAL.get(label.lower()) for label in labels}
    left = [colour for colour in _USUAL.values() if colour not in usual.values()]
    spare = cycle(left or _USUAL.values())
    return {UNSURE: _UNSURE} | {label: colour or next(spare) for label, colour in usual.items()}
