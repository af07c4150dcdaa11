"""The public corpora, which a model card may name, and what it says of them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ser_plugins import corpora


class PublicCorpus(NamedTuple):
    name: str
    licence: str | None
    title: str
    languages: dict[str, str]  # by ISO 639-1 code
    credit: str = ""
    speech: Literal["acted", "natural", "ordinary"] = "acted"  # ordinary speech has no labels


def _read_by(
    reader: type[corpora.Corpus], title: str, languages: dict[str, str], credit: str = ""
) -> PublicCorpus:
    return PublicCorpus(reader.name, reader.licence, title, languages, credit)


_ENGLISH = {"en": "English"}
_CORPORA = [
    _read_by(corpora.EmoDB, "EmoDB", {"de": "German"}, "Burkhardt et al., Interspeech 2005"),
    _read_by(corpora.RAVDESS, "RAVDESS", _ENGLISH, "Livingstone and Russo, PLoS ONE 2018"),
    _read_by(corpora.NEMO, "nEMO", {"pl": "Polish"}, "Christop, LREC-COLING 2024"),
    _read_by(corpora.IEMOCAP, "IEMOCAP", _ENGLISH),
    _read_by(corpora.CremaD, "CREMA-D", _ENGLISH),
    _read_by(corpora.SAVEE, "SAVEE", _ENGLISH),
    _read_by(corpora.TESS, "TESS", _ENGLISH),
    _read_by(corpora.ESD, "ESD", _ENGLISH | {"zh": "Mandarin"}),
    _read_by(corpora.MELD, "MELD", _ENGLISH),
    _read_by(corpora.MSPPodcast, "MSP-Podcast", _ENGLISH)._replace(speech="natural"),
    # These come as manifests of that name, with a licence column.
    PublicCorpus(
        "emospeech", "CC BY-NC-SA 4.0", "EmoSpeech", _ENGLISH, "Banga et al., arXiv:1910.13801"
    ),
    PublicCorpus(
        "librispeech",
        "CC BY 4.0",
        "LibriSpeech",
        _ENGLISH,
        "Panayotov et al., ICASSP 2015",
        speech="ordinary",
    ),
    PublicCorpus(
        "ami", "CC BY 4.0", "AMI", _ENGLISH, "Carletta et al., MLMI 2005", speech="ordinary"
    ),
]
PUBLIC = {corpus.name: corpus for corpus in _CORPORA}


def public_corpora(facts: Mapping[str, Any]) -> list[PublicCorpus]:
    """Those in a model's `about` or in an evaluation's metrics.

    A folder or a manifest that only shares a corpus's name lacks its licence.
    """
    # Older models list their licences without saying whose each is.
    pooled = dict.fromkeys(facts.get("data", "").split("+"), facts.get("licence"))
    licences = facts.get("licences") or pooled
    return [c for c in _CORPORA if c.licence in (licences.get(c.name) or "").split("; ")]
