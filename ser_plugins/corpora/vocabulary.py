"""The words that corpora and people use for emotions, genders and splits."""

import re
import unicodedata

from ser_plugins.corpora.records import Gender

_GENDERS: dict[str, Gender] = {
    **dict.fromkeys(("female", "f", "woman", "w"), "female"),
    **dict.fromkeys(("male", "m", "man"), "male"),
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "development"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPELLINGS = {
    "angry": ("ang", "anger"),
    "disgust": ("dis",),
    "excited": ("exc",),
    "fearful": ("fea", "fear"),
    "frustrated": ("fru",),
    "happy": ("hap", "joy"),
    "neutral": ("neu",),
    "other": ("oth",),
    "sad": ("sadness",),
    "surprised": ("sur", "surprise", "ps"),
}
_LABELS = {spelling: label for label, spellings in _SPELLINGS.items() for spelling in spellings}


def gender_of(word: str) -> Gender | None:
    return _GENDERS.get(plain(word))


def split_of(word: str) -> str | None:
    return _SPLITS.get(plain(word))


def standard_label(word: str) -> str:
    """A public corpus's word for an emotion, in the vocabulary that all of them share here."""
    return _LABELS.get(word.lower(), word.lower())


def caseless(name: str) -> str:
    """What two spellings of one label or speaker have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())


def plain(name: str) -> str:
    """A name less its letter case, spaces and punctuation: `CREMA-D` is `crema_d`."""
    return re.sub(r"[\W_]", "", caseless(name))
