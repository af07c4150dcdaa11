"""The words that corpora and people use for emotions, genders, splits and channels."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from ser_plugins.audio.samples import MAX_CHANNELS
from ser_plugins.corpora.records import Gender

UNSURE = "unsure"  # What a model answers below its threshold.

_GENDERS: dict[str, Gender] = {
    **dict.fromkeys(("female", "f", "woman", "w"), "female"),
    **dict.fromkeys(("male", "m", "man"), "male"),
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "devel", "development"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FORMS = {  # Of one word.
    "angry": ("ang", "anger"),
    "bored": ("boredom",),
    "calm": ("calmness",),
    "contempt": ("contemptuous",),
    "disgust": ("dis", "disgusted"),
    "excited": ("exc", "excitement"),
    "fearful": ("fea", "fear"),
    "frustrated": ("fru", "frustration"),
    "happy": ("hap", "happiness"),
    "joy": ("joyful",),
    "neutral": ("neu", "neutrality"),
    "other": ("oth",),
    "sad": ("sadness",),
    "surprised": ("sur", "surprise"),
}
_WORDS = {form: word for word, forms in _FORMS.items() for form in (word, *forms)}
EMOTION_WORDS = tuple(_WORDS)
# Other words for an emotion, which some sets of labels tell apart from it.
_SYNONYMS = {"joy": "happy", "ps": "surprised", "afraid": "fearful", "scared": "fearful"}
_SIDES = {**dict.fromkeys(("left", "l", "a"), 1), **dict.fromkeys(("right", "r", "b"), 2)}
_NO_SPEAKER = ("unknown", "unk", "none", "unidentified", "unknownspeaker")
_EMPTY = re.compile(r"#?n\.?[/.]?a|<na>|nan|nat|null|\\n|[-–—]*")
# A spreadsheet's errors in any language, such as #REF!, #¿NOMBRE?, #N/D and Err:502, and a
# person's question mark.
_UNKNOWN = re.compile(r"#[¡¿]?[^\W\d][\w/ .]*[!?]|#\w[/.]\w|#+|#nv|#getting_data|err:\d+|\?+")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def gender_of(word: str) -> Gender | None:
    return _GENDERS.get(plain(word))


def speaker_of(name: str) -> str | None:
    return None if is_missing(name) or plain(name) in _NO_SPEAKER else name


def split_of(word: str) -> str | None:
    return _SPLITS.get(plain(word))


def split_in_table(word: str) -> str | None:
    """The split that `Dev`, `Test2` or `training set` names."""
    return split_of(re.sub(r"(data|set|split)*\d*$", "", plain(word)))


def splits_named(names: Sequence[str]) -> list[str | None]:
    """The split of each of several sheets or files, if their names are `train` and `test` or so."""
    splits = list(map(split_in_table, names))
    return splits if len(set(splits) - {None}) > 1 else [None] * len(names)


def channel_of(word: str) -> int | None:
    """The number of `2`, `ch2`, `right` or `B`."""
    number = re.fullmatch(r"(?:ch|chan|channel)?[ _]?(\d\d?)(?:[.,]0+)?", caseless(word))
    return int(number[1]) if number and int(number[1]) <= MAX_CHANNELS else _SIDES.get(plain(word))


def is_mix(word: str) -> bool:
    return plain(word) in ("mix", "mixed", "both", "all", "mono", "stereo")


def is_empty(cell: str) -> bool:
    """Whether a cell says that there is no value."""
    return bool(_EMPTY.fullmatch(caseless(cell)))


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says that its value is not known."""
    return is_empty(cell) or bool(_UNKNOWN.fullmatch(caseless(cell)))


def is_emotion(word: str) -> bool:
    return standard_label(word) in _FORMS


def number_of(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def label_key(label: str) -> str:
    """What the forms of one label have in common: `Happiness` and `happy`, or `1` and `1.0`."""
    name = caseless(label)
    number = number_of(name)
    return _WORDS.get(name, name) if number is None else f"{number.normalize():f}"


def standard_label(word: str) -> str:
    """A word for an emotion, in the vocabulary that all public corpora share here."""
    return _SYNONYMS.get(key := label_key(word), key)


def speaker_key(speaker: str) -> str:
    """What the spellings of one speaker have in common: `03` and `3.0`, or `spk-3` and `SPK_03`."""
    name = re.sub(r"(?<=\d)[.,]0+$", "", caseless(speaker))
    name = re.sub(r"0*(\d+)", r"<\1>", name)  # 1_11 is not 11_1.
    return name[:1] + re.sub(r"[-\u2010-\u2014\s_.,'\u2019]", "", name[1:])


def caseless(name: str) -> str:
    """What two spellings of one label or speaker have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())


def plain(name: str) -> str:
    """A name less its letter case, spaces and punctuation: `CREMA-D` is `crema_d`."""
    return re.sub(r"[\W_]", "", caseless(name))
