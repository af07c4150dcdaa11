"""The Berlin Database of Emotional Speech (Burkhardt et al., Interspeech 2005)."""

import re
from pathlib import Path

from ser_plugins.corpora.corpus import NamedFiles
from ser_plugins.corpora.download import Archive
from ser_plugins.corpora.records import Clip, Entry, LeftOut

_EMOTIONS = {  # By the initials of the German words.
    "A": "fearful",
    "E": "disgust",
    "F": "happy",
    "L": "bored",
    "N": "neutral",
    "T": "sad",
    "W": "angry",
}
_WOMEN = ("08", "09", "13", "14", "16")
_MEN = ("03", "10", "11", "12", "15")


class EmoDB(NamedFiles):
    name = "emodb"
    licence = "CC BY 4.0"
    size = 535
    archive = Archive(
        "https://zenodo.org/records/7447302/files/emodb.zip",
        "md5:9d21362dbc5676ef3ab4745d83ced0db",
    )
    standard_folds = tuple([speaker] for speaker in sorted(_WOMEN + _MEN))
    pattern = (
        r"(?P<laryngograph>(?:wav_)?laryng\w*/)?"  # Version 2.0 has these, named like the speech.
        rf"(?P<speaker>{'|'.join(_WOMEN + _MEN)})([ab]\d\d)(?P<emotion>[AEFLNTW])([a-z])"
    )

    def entry(self, path: Path, name: re.Match[str]) -> Entry:
        if name["laryngograph"]:
            return LeftOut(path, "a laryngograph's signal, not speech")
        label, speaker = _EMOTIONS[name["emotion"].upper()], name["speaker"]
        return Clip(path, label, speaker, "female" if speaker in _WOMEN else "male")
