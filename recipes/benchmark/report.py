"""The results as Markdown: the targets, then a table for each part."""

from collections.abc import Iterator

from recipes.benchmark.parts import Measurement, ways_of
from recipes.benchmark.results import Measured
from ser_plugins.tables import markdown_table, markdown_text

# What is compared, and the ratios to the peer in fp32 that it must reach and aims for.
TARGETS = [
    ("Labelling, fast model, Python", "many/fast/python", 7, 12),
    ("Labelling, fast model, ser predict", "many/fast/command", 7, 12),
    ("Labelling, fast model, exported", "many/fast/onnx", 12, 25),
    ("Labelling, fast model, exported in int8", "many/fast/int8", 12, 25),
    ("Labelling, default model, exported", "many/default/onnx", 2.2, 3),
    ("Labelling, default model, exported in int8", "many/default/int8", 2.2, 3),
    ("Training from a cold cache, default model", "train/default/cold", 20, 40),
    ("Training from a cold cache, fast model", "train/fast/cold", 60, 200),
    ("Process start to first label, fast model in int8", "one/fast/int8-command", 8, 15),
    ("On a GPU: fine-tuning the paper model", "gpu-train/paper/python", 2, 4),
    ("On a GPU: labelling in batches, fast model", "gpu-label/fast/python", 5, 10),
]
TITLES = {
    "one": "One short clip",
    "many": "Clips of mixed lengths",
    "long": "A long recording",
    "train": "Training one model",
    "gpu-label": "Labelling on a GPU",
    "gpu-train": "Fine-tuning on a GPU",
}
FILES = {"folder": "PyTorch", "onnx": "ONNX", "int8": "ONNX int8"}
CALLS = {
    "command": "ser predict",
    "upload": "ser serve",
    "uploads": "ser serve",
    "warm_batches": "predict_many",
}
NONE = "–"


def report(conditions: str, measured: Measured) -> str:
    sections = [f"Measured with {markdown_text(conditions)}."]
    if targets := list(_targets(measured)):
        sections += [
            "### Targets",
            markdown_table(["", "× peer", "Must", "Aim", "Reached"], targets),
        ]
    for part, title in TITLES.items():
        keys = sorted((key for key in measured if key.startswith(f"{part}/")), key=_order)
        if rows := [dict(_cells(measured, key)) for key in keys]:
            table = markdown_table(list(rows[0]), [list(row.values()) for row in rows])
            sections += [f"### {title}", table]
    return "\n\n".join(sections) + "\n"


def ratio(measured: Measured, key: str, start: bool = False, int8: bool = False) -> float | None:
    """How many times faster than the peer this is, where the peer takes its fastest way."""

    def speed(measurement: Measurement) -> float | None:
        return (measurement.start and 1 / measurement.start) if start else measurement.rate

    peers = [
        speed(measurement) or 0
        for name, measurement in measured.items()
        if name.startswith(f"{key.partition('/')[0]}/peer/") and name.endswith("int8") == int8
    ]
    own, peer = speed(measured[key]), max(peers, default=0)
    return own / peer if own and peer else None


def _targets(measured: Measured) -> Iterator[list[str]]:
    for title, key, must, aim in TARGETS:
        if key in measured and (times := ratio(measured, key, start=key.startswith("one/"))):
            reached = "the aim" if times >= aim else "the must" if times >= must else "neither"
            yield [title, _figure(times), str(must), str(aim), reached]


def _cells(measured: Measured, key: str) -> Iterator[tuple[str, str]]:
    part, model, way = key.split("/")
    own = measured[key]
    yield "Model", model
    if part == "train":
        yield "Cache", "extrapolated" if model == "peer" else way
        yield "Seconds", _figure(own.rate and 1 / own.rate)
    elif part == "gpu-train":
        yield "Clips a second", _figure(own.rate)
    else:
        kind, call = ways_of(part, model)[way]
        yield "Way", f"{FILES[kind]}, {CALLS.get(call, call)}"
        yield "First label, s", _figure(own.start)
        if part == "one":
            yield "× peer's start", _figure(ratio(measured, key, start=True))
        else:
            yield "Audio timed, min", _figure(own.work / 60)
        yield "Seconds of audio a second", _figure(own.rate)
    yield "× peer", _figure(ratio(measured, key))
    if f"{part}/peer/int8" in measured:
        yield "× int8 peer", _figure(ratio(measured, key, int8=True))
    yield "Peak MB", f"{own.peak_mb:,.0f}"


def _order(key: str) -> tuple[int, int]:
    part, model, way = key.split("/")
    ways = [*ways_of(part, model), way]
    return ["peer", "fast", "default", "best", "paper"].index(model), ways.index(way)


def _figure(value: float | None) -> str:
    return NONE if not value else f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
