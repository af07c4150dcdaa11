"""The model card: hub metadata, then card.md filled in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined

from ser_plugins.errors import ModelError
from ser_plugins.evaluation.caveats import SAME_DATA, licence_notes, restrictions
from ser_plugins.hub_errors import hub_errors
from ser_plugins.publishing.privacy import walk
from ser_plugins.publishing.public_corpora import public_corpora
from ser_plugins.tables import markdown_text

TASK = "audio-classification"
FIGURES = {
    "ua": ("recall", "Unweighted accuracy"),
    "wa": ("accuracy", "Weighted accuracy"),
    "macro_f1": ("f1", "Macro F1"),
}


def _as_text(value: Any) -> str:
    """An escaped backslash before a bracket would start TeX on the hub."""
    return markdown_text(str(value)).replace("\\\\", "&#92;")


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


_templates = Environment(
    loader=PackageLoader(__name__, ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters |= {
    "text": _as_text,
    "listed": _listed,
    "percent": lambda share: f"{100 * share:.1f}",
}


def model_card(
    description: Mapping[str, Any],
    name: str,
    evaluations: Sequence[Mapping[str, Any]] = (),
    licence: str = "other",
) -> str:
    """The README.md of a model. It hides nothing: pass its arguments through `privacy` first.

    Args:
        description: What model.json holds.
        name: The model's `user/name`.
        evaluations: The metrics.json of `ser evaluate`, for each further score to show.
        licence: The hub's identifier for the model's own licence.
    """
    about, settings = description["about"], list(walk(description["model"]))
    corpora, encoders = public_corpora(about), about.get("encoders", [])
    languages = {code: language for c in corpora for code, language in c.languages.items()}
    tests = [facts for facts in (about, *evaluations) if "ua" in facts]
    results = [result for facts in tests for result in _results(facts)]
    metadata = ModelCardData(
        license=licence,
        language=list(languages) or None,
        library_name="ser-plugins",
        pipeline_tag=TASK,
        tags=["speechbrain", "speech-emotion-recognition"],
        base_model=encoders or None,
        model_name=name.rpartition("/")[2] if results else None,
        eval_results=results or None,
    )
    plugins = {value for key, value in settings if key == "plugin"}
    body = _templates.get_template("card.md").render(
        name=name,
        about=about,
        tests=tests,
        title=_title,
        public=public_corpora,
        corpora=corpora,
        other_data=bool({*about["data"].split("+")} - {corpus.name for corpus in corpora}),
        languages=list(languages.values()),
        licence=licence,
        restrictions=restrictions(about.get("licence") or ""),
        licence_notes=licence_notes(about),
        encoders={encoder: _licence_of(encoder) for encoder in encoders},
        architectures=sorted({value for key, value in settings if key == "model_type"}),
        plugins=plugins,
        packages=sorted({plugin.partition(".")[0] for plugin in plugins} - {"ser_plugins"}),
    )
    return f"---\n{metadata.to_yaml()}\n---\n\n{body}"


def _title(facts: Mapping[str, Any]) -> str:
    titles = {corpus.name: corpus.title for corpus in public_corpora(facts)}
    return _listed(titles.get(part, part) for part in facts["data"].split("+"))


def _results(facts: Mapping[str, Any]) -> list[EvalResult]:
    """Scores for the hub's metadata, which cannot show caveats: only those that need none."""
    speakers_overlap = facts["speaker_independent"] is False or SAME_DATA in facts["notes"]
    if speakers_overlap or facts["synthetic"] or facts.get("degrade"):
        return []
    return [
        EvalResult(TASK, facts["data"], _title(facts), kind, round(facts[key], 4), metric_name=name)
        for key, (kind, name) in FIGURES.items()
    ]


def _licence_of(encoder: str) -> str | None:
    """As the encoder's own card states it, if that can be read."""
    try:
        with hub_errors(encoder):
            return ModelCard.load(encoder).data.license
    except ModelError:
        return None
