"""nEMO, acted emotional speech in Polish (Christop, LREC-COLING 2024)."""

import re
from pathlib import Path

from ser_plugins.corpora.corpus import NamedFiles
from ser_plugins.corpora.records import Clip
from ser_plugins.corpora.vocabulary import standard_label

_WOMEN = ("EB0", "IC0", "KD0", "MK0")
_MEN = ("KS0", "MP0", "SM0", "TP0", "WR0")


class NEMO(NamedFiles):
    name = "nemo"
    licence = "CC BY-NC-SA 4.0"
    size = 4481
    pattern = (
        rf"(?P<speaker>{'|'.join(_WOMEN + _MEN)})"
        r"_(?P<emotion>anger|fear|happiness|neutral|sadness|surprised)_(\d+)"
    )

    def entry(self, path: Path, name: re.Match[str]) -> Clip:
        label, speaker = standard_label(name["emotion"]), name["speaker"].upper()
        return Clip(path, label, speaker, "female" if speaker in _WOMEN else "male")
