"""The speech of RAVDESS (Livingstone and Russo, PLoS ONE 2018)."""

import re
from pathlib import Path

from ser_plugins.corpora.corpus import NamedFiles
from ser_plugins.corpora.download import Archive
from ser_plugins.corpora.records import Clip, Entry, LeftOut

_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")


class RAVDESS(NamedFiles):
    name = "ravdess"
    licence = "CC BY-NC-SA 4.0"
    size = 1440
    archive = Archive(
        "https://zenodo.org/records/1188976/files/Audio_Speech_Actors_01-24.zip",
        "sha256:5d208e01632cc3e5242106fa2af3273e6dc5239fb8143131979ac74c4aa40657",
    )
    standard_folds = (  # EmoBox's.
        ("01", "11", "20", "21"),
        ("04", "10", "12", "14"),
        ("08", "09", "19", "23"),
        ("03", "05", "07", "24"),
        ("02", "15", "16", "18"),
        ("06", "13", "17", "22"),
    )
    # The first field is no part of the take: 01 is the video whose sound is 03. 02 is mute.
    pattern = (
        r"(?:0[13]|(?P<mute>02))-0(?P<channel>[12])-0(?P<emotion>[1-8])"
        r"-(0[12]-0[12]-0[12])-(?P<actor>\d\d)"
    )

    def entry(self, path: Path, name: re.Match[str]) -> Entry:
        if name["mute"]:
            return LeftOut(path, "video without sound")
        if name["channel"] == "2":
            return LeftOut(path, "song, not speech")
        label, actor = _EMOTIONS[int(name["emotion"]) - 1], name["actor"]
        return Clip(path, label, actor, "male" if int(actor) % 2 else "female")
