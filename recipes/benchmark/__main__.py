"""Time this product against SpeechBrain's own emotion model, and print the tables."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from recipes.benchmark.materials import Materials
from recipes.benchmark.parts import OUR_WAYS, Bench, Measurement, ways_of
from recipes.benchmark.report import TITLES, report
from recipes.benchmark.results import Measured, describe_conditions, read_results, write_results
from ser_plugins.errors import SerError

MODELS = ["peer", "fast", "default", "best"]
WAYS = list(dict.fromkeys(way for ways in OUR_WAYS.values() for way in ways))


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    path = options.results or options.work / "results.json"
    results = read_results(path)
    if options.data_folder:
        materials = Materials(
            options.data_folder.resolve(),
            options.work.resolve(),
            options.clips,
            options.random_encoders,
            {kind: dict(getattr(options, kind)) for kind in ("folder", "onnx", "int8")},
        )
        if options.prepare:
            _prepare(materials, options)
            return
        gpu = any(part.startswith("gpu") for part in options.parts)
        measured = results.setdefault(describe_conditions(materials, gpu), {})
        for key, measurement in _measure(Bench(materials, options.budget), options, measured):
            measured[key] = measurement
            write_results(path, results)
            print(key, measurement, file=sys.stderr)
    elif not results:
        raise SerError(f"{path} holds no results yet: measure some with --data_folder")
    print(*(report(conditions, measured) for conditions, measured in results.items()), sep="\n")


def _selection(options: Namespace) -> Iterator[tuple[str, str, list[str]]]:
    """Each chosen part with each of its chosen models, and their ways. The peer has them all."""
    for part in (part for part in TITLES if part in options.parts):
        offered = {"gpu-label": ["peer", "fast"], "gpu-train": ["peer", "paper"]}.get(part, MODELS)
        for model in (model for model in offered if model in options.models):
            ways = [way for way in ways_of(part, model) if way in options.ways or model == "peer"]
            yield part, model, ways


def _prepare(materials: Materials, options: Namespace) -> None:
    print(materials.audio)
    needed = [
        (m, ways_of(part, m)[way][0]) for part, m, ways in _selection(options) for way in ways
    ]
    for model, kind in dict.fromkeys(needed):
        print(materials.model(model, kind))


def _measure(
    bench: Bench, options: Namespace, measured: Measured
) -> Iterator[tuple[str, Measurement]]:
    for part, model, ways in _selection(options):
        if part == "gpu-train":
            yield f"{part}/{model}/python", bench.fine_tune(model)
        elif part == "train":
            runs = {"python": bench.train_peer()} if model == "peer" else bench.train(model)
            yield from ((f"{part}/{model}/{way}", run) for way, run in runs.items())
        for way in ways:
            if part == "one":
                yield f"one/{model}/{way}", bench.one(model, way)
            elif part == "long":
                # The pace on clips says how much of the recording fits in the budget.
                pace = "python" if ways_of(part, model)[way][0] == "folder" else "int8"
                if (key := f"many/{model}/{pace}") not in measured:
                    yield key, bench.many(model, pace)
                seconds = min(60 * options.minutes, options.long_budget * (measured[key].rate or 1))
                yield f"long/{model}/{way}", bench.long(model, way, seconds)
            else:
                yield f"{part}/{model}/{way}", bench.many(model, way, part)


def _parser() -> ArgumentParser:
    parser = ArgumentParser("python -m recipes.benchmark", description=__doc__)
    add = parser.add_argument
    add("--data_folder", type=Path, help="speech to time; without it, the tables are only printed")
    add("--parts", nargs="+", choices=TITLES, default=["one", "many", "long", "train"])
    add("--models", nargs="+", choices=[*MODELS, "paper"], default=[*MODELS, "paper"])
    add("--ways", nargs="+", choices=WAYS, default=WAYS)
    add("--budget", type=_positive, default=20, help="seconds for each measurement on clips")
    add("--long_budget", type=_positive, default=60, help="the same on the long recording")
    add("--clips", type=_count, default=2000, help="how many clips of mixed lengths to make")
    add("--minutes", type=_positive, default=60, help="the long recording's length")
    for kind, what in {"folder": "model folder", "onnx": "export", "int8": "int8 export"}.items():
        add(f"--{kind}", nargs="+", type=_named, default=[], metavar="MODEL=PATH", help=f"a {what}")
    add("--random_encoders", action="store_true", help="real sizes, and no download")
    add("--prepare", action="store_true", help="only make the audio, the models and the exports")
    add("--work", type=Path, default=Path("results/benchmark"), help="where those are kept")
    add("--results", type=Path, help="the JSON file that gathers results (WORK/results.json)")
    return parser


def _named(text: str) -> tuple[str, Path]:
    model, _, path = text.partition("=")
    if model not in MODELS or not (path and Path(path).exists()):
        raise ArgumentTypeError(f"expected one of {', '.join(MODELS)}, =, and a path that exists")
    return model, Path(path).resolve()


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise ArgumentTypeError("expected a number above 0")
    return float(text)


def _count(text: str) -> int:
    if int(text) < 8:
        raise ArgumentTypeError("expected 8 or more")
    return int(text)


if __name__ == "__main__":
    try:
        main()
    except (SerError, OSError) as error:
        sys.exit(f"Error: {error}")
