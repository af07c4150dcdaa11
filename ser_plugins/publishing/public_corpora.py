"""The public corpora, which a model card may name, and what it says of them. All are acted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ser_plugins import corpora


class PublicCorpus(NamedTuple):
    reader: type[corpora.Corpus]
    title: str
    languages: dict[str, str]  # by ISO 639-1 code
    credit: str = ""


_ENGLISH = {"en": "English"}
_PUBLIC = [
    PublicCorpus(corpora.EmoDB, "EmoDB", {"de": "German"}, "Burkhardt et al., Interspeech 2005"),
    PublicCorpus(corpora.RAVDESS, "RAVDESS", _ENGLISH, "Livingstone and Russo, PLoS ONE 2018"),
    PublicCorpus(corpora.NEMO, "nEMO", {"pl": "Polish"}, "Christop, LREC-COLING 2024"),
    PublicCorpus(corpora.IEMOCAP, "IEMOCAP", _ENGLISH),
    PublicCorpus(corpora.CremaD, "CREMA-D", _ENGLISH),
    PublicCorpus(corpora.SAVEE, "SAVEE", _ENGLISH),
    PublicCorpus(corpora.TESS, "TESS", _ENGLISH),
    PublicCorpus(corpora.ESD, "ESD", _ENGLISH | {"zh": "Mandarin"}),
    PublicCorpus(corpora.MELD, "MELD", _ENGLISH),
]


def public_corpora(facts: Mapping[str, Any]) -> list[PublicCorpus]:
    """Those in a model's `about` or in an evaluation's metrics.

    A folder or a manifest that only shares a corpus's name lacks its licence.
    """
    names, licences = facts.get("data", "").split("+"), (facts.get("licence") or "").split("; ")
    return [c for c in _PUBLIC if c.reader.name in names and c.reader.licence in licences]
