"""The rows of `ser predict` as text: a table, CSV or JSON Lines."""

import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ser_plugins.inference import describe_ratings
from ser_plugins.inference.annotations import clock
from ser_plugins.inference.rows import STRONGEST, Row, flat_row
from ser_plugins.tables import write_csv


@dataclass(frozen=True)
class Printer:
    """Gives a header, and then the text of each row on its own.

    Args:
        places: The columns that follow the path, and locate a result in its file or its table.
        members: The ensemble members whose opinions are shown.
    """

    format: str
    labels: Sequence[str]
    places: Sequence[str] = ()
    members: Sequence[str] = ()
    summary: bool = False
    ratings: Sequence[str] = ()

    def header(self) -> str:
        if self.format == "csv":
            return self._csv([])
        if self.format == "table" and self.summary:
            return self._aligned("spoken", self._summary_titles, "strongest", "recording")
        return ""

    def line(self, row: Row) -> str:
        if self.format == "csv":
            return self._csv([flat_row(row)]).removeprefix(self.header())
        if self.format == "jsonl":
            if self.ratings and "error" not in row:
                row = row | {"ratings": row.get("ratings", {})}
            return f"{json.dumps(row)}\n"
        width = self._label_width
        number = f"row {row['row']}  " if "row" in row else ""
        if "error" in row:
            text = f"{number}{'error':{width}}        {row['error']}\n"
        elif not any(map(row.get, ("scores", "shares", "ratings"))):
            text = f"{number}{'no speech':{width}}        {row['path']}\n"
        elif self.summary:
            text = self._summary_line(row)
        else:
            verdicts = [(row["path"] + "  (unfamiliar)" * row["unfamiliar"], row)]
            verdicts += [(f"  {name}", opinion) for name, opinion in row.get("members", {}).items()]
            times = "".join(
                f"{clock(row[edge])}  " for edge in ("start", "end") if row.get(edge) is not None
            )
            text = "".join(
                f"{number}{times}{_whose(row)}{self._verdict(verdict)}  {source}\n"
                for source, verdict in verdicts
            )
        if "warning" in row:
            text += f"{'warning':{width}}        {row['path']}: {row['warning']}\n"
        return text

    def _verdict(self, row: Row) -> str:
        cells = [describe_ratings(row["ratings"])] if "ratings" in row else []
        if scores := row["scores"]:
            cells.insert(0, f"{row['label']:{self._label_width}}  {max(scores.values()):4.0%}")
        return "  ".join(cells)

    @property
    def _summary_titles(self) -> list[str]:
        return [*self.labels, *self.ratings, "unfamiliar"]

    @property
    def _label_width(self) -> int:
        return max(map(len, [*self.labels, "no speech"]))

    def _csv(self, rows: Iterable[Row]) -> str:
        ratings = [f"rating_{name}" for name in self.ratings]
        if self.summary:
            shares = [f"share_{label}" for label in self.labels]
            strongest = [f"strongest_{name}" for name in STRONGEST]
            columns = ["seconds", *shares, *ratings, *strongest, "unfamiliar_share"]
            columns += ["error", "warning"]
        else:
            verdict = ["label", *(f"p_{label}" for label in self.labels)]
            opinions = [f"{member}.{column}" for member in self.members for column in verdict]
            columns = [*verdict, *ratings, *opinions, "error", "warning", "unfamiliar"]
        write_csv(text := io.StringIO(newline=""), rows, ["path", *self.places, *columns])
        return text.getvalue()

    def _summary_line(self, row: Row) -> str:
        shares = [f"{share:.0%}" for share in row["shares"].values()]
        shares += [f"{rating:.2f}" for rating in row.get("ratings", {}).values()]
        shares.append(f"{row['unfamiliar_share']:.0%}")
        moment = row["strongest"]
        strongest = f"{clock(moment['start'])} {moment['label']}" if moment else "-"
        recording = f"{row['path']}  {_whose(row)}".rstrip()
        return self._aligned(clock(row["seconds"]), shares, strongest, recording)

    def _aligned(self, spoken: str, shares: list[str], strongest: str, recording: str) -> str:
        widths = [max(len(name), len("100%")) for name in self._summary_titles]
        middle = "  ".join(map(str.rjust, shares, widths))
        return f"{spoken:12}  {middle}  {strongest:{13 + self._label_width}}  {recording}\n"


def _whose(row: Row) -> str:
    channel = f"channel {row['channel']}  " if row.get("channel") else ""
    return f"{channel}{row['speaker'] or '(no turn)'}  " if "speaker" in row else channel
