"""Reading Label Studio's exports, JSON and JSON-MIN."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ser_plugins.corpora.annotations.agreement import majority
from ser_plugins.corpora.annotations.segments import Reading, Segment, read_text
from ser_plugins.corpora.columns import COLUMNS as USUAL_NAMES
from ser_plugins.corpora.columns import NO_COLUMN
from ser_plugins.corpora.sheets import INVISIBLE
from ser_plugins.corpora.tiers import WARNING, Tier
from ser_plugins.corpora.vocabulary import plain
from ser_plugins.errors import DataError

COLUMNS = ("path", "label", "speaker")
_NAMES = {
    "path": (*USUAL_NAMES["path"], "(audio)?url|video"),
    "label": ("emotions?", *USUAL_NAMES["label"]),  # `label` may be Speech or Noise beside it.
    "speaker": USUAL_NAMES["speaker"],
    "tier": ("tier",),
}
_BOOKKEEPING = {
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"),
    *("tiers", WARNING),  # Our own tasks have these two.
}
_SERVED = ("/data/upload/", "/data/local-files/")

_Object = dict[str, Any]


def recognises(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    try:
        rows = _rows(file)
    except ValueError:
        return False
    return any(map(_is_task, rows)) or any(
        _are_regions(value) or str(value).startswith(_SERVED)
        for row in rows
        if isinstance(row, dict)
        for value in row.values()
    )


def read(file: Path, columns: Mapping[str, str]) -> Reading:
    try:
        rows = _rows(file)
        yield from _read(rows if any(map(_is_task, rows)) else _full_tasks(rows, columns), columns)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise DataError(f"is not a Label Studio export, or was changed ({error!r})") from None


def _rows(file: Path) -> list[Any]:
    content = json.loads(read_text(file, errors="surrogateescape"))
    return content if isinstance(content, list) else [content]


def _is_task(row: Any) -> bool:
    has_data = isinstance(row, dict) and isinstance(row.get("data"), dict)
    return has_data and ("annotations" in row or "predictions" in row)


def _are_regions(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and {"start", "labels"} <= item.keys() for item in value
    )


def _full_tasks(rows: list[_Object], columns: Mapping[str, str]) -> list[_Object]:
    """JSON-MIN has a row for each annotation, which mixes its results with the task's fields."""
    label = _choose("label", (key for row in rows for key in row), columns)
    tasks: dict[Any, _Object] = {}
    for number, row in enumerate(rows, start=1):
        controls = [key for key, value in row.items() if _are_regions(value) or key == label]
        data = {key: value for key, value in row.items() if key not in controls}
        task = {"id": row.get("id", number), "data": data, "annotations": []}
        task = tasks.setdefault((task["id"], "id" in row), task)
        if row.get("annotation_id", number):
            results = [result for key in controls for result in _full_results(key, row[key])]
            task["annotations"].append({"result": results, "completed_by": row.get("annotator")})
    return list(tasks.values())


def _full_results(control: str, values: Any) -> Iterator[_Object]:
    """JSON-MIN has no region ids, so times link the results. A choice is reduced to its text."""
    seen = Counter[Any]()
    for value in values if isinstance(values, list) else [values]:
        full = value if isinstance(value, dict) else {"choices": [] if value is None else [value]}
        seen[times := (full.get("start"), full.get("end"))] += 1
        yield {"id": (times, seen[times]), "from_name": control, "value": full}


def _choose(column: str, names: Iterable[str], columns: Mapping[str, str]) -> str | None:
    """The field or control that `--columns` names, or else the one with a usual name."""
    names = list(dict.fromkeys(names))
    if (given := columns.get(column)) == NO_COLUMN:
        return None
    if given and given not in names:
        raise DataError(f"--columns {column}={given}: it has only {names}")
    usual = (n for pattern in _NAMES[column] for n in names if re.fullmatch(pattern, plain(n)))
    return given or next(usual, None)


def _read(tasks: list[_Object], columns: Mapping[str, str]) -> Reading:
    results = [r for task in tasks for a in _annotations(task) for r in _results(a)]
    controls = list(dict.fromkeys(result["from_name"] for result in results))
    fields = list(dict.fromkeys(field for task in tasks for field in task["data"]))
    names = {
        "path": _choose("path", fields, columns),
        "speaker": _choose("speaker", controls + fields, columns),
        "tier": _choose("tier", controls, columns),
    }
    others = [control for control in controls if control not in names.values()]
    if others:
        names["label"] = _choose("label", others, columns) or (None if others[1:] else others[0])
    for column, candidates in (("path", fields), ("label", others)):
        if names.get(column, "") is None:
            raise DataError(f"its {column} is one of {candidates}: give --columns {column}=NAME")
    used = {column: name for column, name in names.items() if name}
    if results:
        ignored = [n for n in controls + fields if n not in {*used.values(), *_BOOKKEEPING}]
        yield (
            f"Fields used: {', '.join(f'{name!r} as {column}' for column, name in used.items())}. "
            f"Ignored: {', '.join(map(repr, ignored)) or 'none'}."
        )
    labels = [result for result in results if result["from_name"] == used.get("label")]
    if accepted := sum(result.get("origin") == "prediction" for result in labels):
        yield f"Predictions that an annotator submitted unchanged, and that are used: {accepted:,}."
    for number, task in enumerate(tasks, start=1):
        yield from _task(task, f"task {task.get('id', number)}", used)


def _annotations(task: _Object) -> list[_Object]:
    """The ground truth, or else the latest annotation that each annotator submitted."""
    submitted = [a for a in task.get("annotations") or () if not a.get("was_cancelled")]
    submitted.sort(key=lambda annotation: annotation.get("updated_at") or "", reverse=True)
    latest: dict[str, _Object] = {}
    for annotation in [a for a in submitted if a.get("ground_truth")] or submitted:
        latest.setdefault(str(annotation.get("completed_by") or f"#{len(latest)}"), annotation)
    return list(latest.values())


def _results(annotation: _Object) -> list[_Object]:
    """A relation between two regions has no value."""
    return [result for result in annotation["result"] or () if "value" in result]


def _task(task: _Object, origin: str, names: Mapping[str, str]) -> Reading:
    speaker = task["data"].get(names.get("speaker"))
    if isinstance(speaker, list):
        raise DataError(f"{origin}: JSON-MIN does not say which speaker is where: export as JSON")
    tier = Tier(None if speaker is None else str(speaker))
    whole = Segment(origin, tier=tier, url=task["data"][names["path"]].strip())
    annotations = [list(_segments(annotation, whole, names)) for annotation in _annotations(task)]
    if any(annotations):
        yield from majority(annotations)
        if annotations[1:]:
            yield "Where a task has several annotators, a label needs more than half of them."
    elif annotations:
        yield whole._replace(left_out="its annotation is empty")
    elif task.get("annotations"):
        yield whole._replace(left_out="its annotation was cancelled")
    else:
        yield whole._replace(left_out="no annotation was submitted, and predictions are not used")
        yield "Tasks without a submitted annotation are left out, whatever their predictions."


def _segments(annotation: _Object, whole: Segment, names: Mapping[str, str]) -> Iterator[Segment]:
    regions: dict[Any, dict[str, _Object]] = defaultdict(dict)
    for number, result in enumerate(_results(annotation)):
        is_timed = "start" in result["value"]
        region = result.get("id", number) if is_timed else None
        regions[region][result["from_name"]] = result["value"]
    of_task = regions.pop(None, {})
    if regions and names.get("label") in of_task:
        raise DataError(
            f"{whole.origin}: has regions, but {names['label']!r} has no times: export as JSON "
            "rather than JSON-MIN, or give --columns label=NAME"
        )
    for values in [of_task | region for region in regions.values()] or filter(None, [of_task]):
        texts = {column: _texts(values.get(name, {})) for column, name in names.items()}
        segment = whole._replace(label=next(iter(texts.get("label", ())), ""))
        for value in values.values():
            if "start" in value:  # Its `channel` is 0 for the mix too, so the tier gives that.
                start, end = float(value["start"]), float(value["end"])
                origin = f"{whole.origin}, region at {start:g} s"
                segment = segment._replace(origin=origin, start=start, end=end)
        named = [Tier.named(name) or Tier(name) for name in texts.get("tier", ())] or [Tier()]
        speakers = [*texts.get("speaker", ()), named[0].speaker or whole.tier.speaker]
        several = next((choices for choices in texts.values() if choices[1:]), None)
        yield segment._replace(
            tier=Tier(speakers[0], named[0].channel),
            fault=f"has the labels {several}, and a clip takes one" if several else None,
        )


def _texts(value: _Object) -> list[str]:
    texts = value.get("labels") or value.get("choices") or value.get("text") or []
    return [
        INVISIBLE.sub("", str(text)).strip()
        for text in (texts if isinstance(texts, list) else [texts])
    ]
