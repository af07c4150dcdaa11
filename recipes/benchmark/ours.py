"""This product, labelling files: ours.py CALL MODEL FIRST FILE... prints a line for each file."""

import json
import shutil
import subprocess
import sys
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Thread

from recipes.benchmark.processes import SER
from recipes.benchmark.workloads import WARM_UP

CLIENTS = 4

Labels = Generator[str | None, None, None]


def in_python(call: str, source: str, first: str, files: list[str]) -> Labels:
    from ser_plugins.inference import Prediction
    from ser_plugins.inference.loading import open_model

    model = open_model(source)
    if call == "warm_batches":
        list(model.predict_many(files[:WARM_UP]))
    yield model.predict(first).label
    if call == "predict":
        yield from (model.predict(file).label for file in files)
    elif call == "timeline":
        yield from ([stretch.label for stretch in model.timeline(file)][-1] for file in files)
    else:
        yield from (
            r.label if isinstance(r, Prediction) else None for r in model.predict_many(files)
        )


def by_server(clients: int, source: str, first: str, files: list[str]) -> Labels:
    limits = ["--max-seconds", "100000", "--max-megabytes", "4000"]
    command = [*SER, "serve", "--model", source, "--port", "0", *limits]
    with subprocess.Popen(command, stdout=sys.stderr, stderr=subprocess.PIPE, text=True) as server:
        try:
            import requests

            from ser_plugins.inference.workers import in_threads

            for line in server.stderr or ():
                sys.stderr.write(line)
                if line.startswith("Serving on "):
                    break
            Thread(target=shutil.copyfileobj, args=(server.stderr, sys.stderr), daemon=True).start()
            session = requests.Session()
            session.trust_env = False  # no proxy
            post = partial(session.post, f"{line.split()[-1]}/predict")

            def label(file: str) -> str | None:
                answer = post(files={"file": Path(file).read_bytes()})
                answer.raise_for_status()
                return answer.json()["label"]

            yield label(first)
            yield from in_threads(label, files, clients)
        finally:
            server.terminate()


def main(call: str, source: str, first: str, *files: str) -> None:
    if call in ("upload", "uploads"):
        labels = by_server(CLIENTS if call == "uploads" else 1, source, first, [*files])
    else:
        labels = in_python(call, source, first, [*files])
    with closing(
        labels
    ):  # so that a server is stopped, and its memory counted, when printing fails
        for path, label in zip([first, *files], labels, strict=True):
            print(json.dumps({"path": path, "label": label}))


if __name__ == "__main__":
    main(*sys.argv[1:])
