"""Times as tables give them: the names and units of their columns, and their values."""

import re
from collections.abc import Callable, Mapping

from ser_plugins.corpora.vocabulary import caseless, is_missing, plain

# Patterns here match a header less its letter case, spaces and punctuation.
_SECONDS_IN = {
    "s|secs?|seconds?|(h+)?(m+ss|ss)(s*|ms|msec|m+|f+)": 1.0,  # Also formats, such as hh:mm:ss.ms.
    "ms|msecs?|millis|millisecs?|milliseconds?": 1e-3,
    "us|μs|microseconds?": 1e-6,
    "ns|nanoseconds?": 1e-9,
    "mins?|minutes?": 60.0,
}
_SAMPLES = "samples?"
_UNIT = "|".join([*_SECONDS_IN, _SAMPLES])


def _names(words: str) -> str:
    whose = "(segment|seg|utterance|utt|clip|turn|region|speech|audio)?(time|t)?"
    return f"{whose}({words})(time|timestamp|offset|t)?(in)?(?P<unit>{_UNIT})?"


START = _names("start|begin|beginning|onset|offset|from|tmin|xmin")
END = _names("end|stop|finish|to|until|tmax|xmax")
DURATION = _names("duration|dur|length")
# These match one word of a header that is none of the above, such as `start_frame`.
_START_WORD = r"(start|begin|onset)\w*"
_OPENING_WORD = f"{_START_WORD}|from|in|st|t0|von|anfang|d[eé]but|inicio"
_CLOSING_WORD = r"(end|stop|offset)\w*|to|out|et|t1|bis|fin"
_TIME_NAME = _names("times?|timestamps?|timecode|interval|span|range")

_NUMBER = r"\d+\.?\d*(?:e[+-]?\d+)?|\.\d+"
_AMOUNT = re.compile(rf"({_NUMBER}) ?([^\W\d]*)")
_CLOCK = re.compile(rf"(?:(\d+) days?\.? )?(?:(\d+):)?(\d+):({_NUMBER}) ?s?")
_SPELLED_OUT = re.compile(rf"(?:p(?:(\d+)d)?t)?(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?({_NUMBER}) ?s")
# Thousands, where their separator cannot be a decimal mark: 1,200.5, 1.200,5 or 1 200.
_GROUPED = re.compile(r"\d{1,3}([ ']|[,.](?=\d{3}[,.]))\d{3}(\1\d{3})*((?!\1)[,.]\d+)?")
_RANGE = re.compile(r"\W?\d[\d.:]* ?s? ?(-+>?|–|to|, ) ?\d[\d.:]* ?s?\W?")
_IN_ORDER = 0.8  # The share of rows. A call's `from` and `to` are in order only by chance.


def seconds_of(text: str, header: str, sample_rate: Callable[[], int]) -> float | None:
    """A cell's time, or None. A bare number is in the unit that its header names, or in seconds."""
    text = caseless(text)
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    if clock := _CLOCK.fullmatch(text) or _SPELLED_OUT.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return 86_400 * days + 3600 * hours + 60 * minutes + seconds
    if amount := _AMOUNT.fullmatch(text):
        number, unit = float(amount[1]), amount[2] or _unit(header)
        if re.fullmatch(_SAMPLES, unit):
            return number / sample_rate()
        for names, length in _SECONDS_IN.items():
            if re.fullmatch(names, unit):
                return number if length == 1 else round(number * length, 9)
    return None


def are_start_and_end(starts: list[str], ends: list[str]) -> bool:
    """Whether two columns' cells are times in a recording, with the first mostly the earlier."""
    pairs = zip(_positions(starts), _positions(ends), strict=True)
    in_order = [start < end for start, end in pairs if start is not None and end is not None]
    return bool(in_order) and sum(in_order) >= _IN_ORDER * len(in_order)


def find_unread_time(columns: Mapping[str, list[str]], paths: list[str]) -> str | None:
    """The name of an unused column that seems to say where in its file each clip lies.

    A name alone is no evidence: `time` is more often the time of day.
    """

    def named(word: str) -> list[str]:
        return [name for name in columns if any(re.fullmatch(word, w) for w in _words(name))]

    for name, cells in columns.items():
        if name in named("date|year|month|day") or set(cells) == {"0", "1"}:
            continue
        is_time, is_start = re.fullmatch(_TIME_NAME, plain(name)), name in named(_START_WORD)
        if is_time and any(map(_RANGE.fullmatch, cells)):
            return name
        if name in named(_OPENING_WORD) and any(
            are_start_and_end(cells, columns[end]) for end in named(_CLOSING_WORD)
        ):
            return name
        if (is_time or is_start) and any(_positions(cells)):
            varies_in_a_file = len(set(zip(paths, cells, strict=True))) > len(set(paths))
            if varies_in_a_file or (is_start and named("dur|duration|len|length|frames")):
                return name
    return None


def _positions(cells: list[str]) -> list[float | None]:
    """Each cell as a position in a recording, in any unit, if it can be one."""
    given = [cell for cell in cells if not is_missing(cell)]
    numbers = [seconds_of(cell, "", lambda: 1) for cell in cells]
    if all(":" in cell for cell in given) and all(n is None or n >= 3600 for n in numbers):
        return [None] * len(cells)  # Times of day.
    # Unix times and telephone numbers have ten digits.
    return [n if n is not None and n < 1e9 else None for n in numbers]


def _unit(header: str) -> str:
    for names in (START, END, DURATION):
        if name := re.fullmatch(names, plain(header)):
            return name["unit"] or "s"
    words = _words(header)
    endings = ("".join(words[first:]) for first in range(len(words)))
    # A frame has no known length, so that no number of frames is a time.
    return next((unit for unit in endings if re.fullmatch(f"{_UNIT}|frames?", unit)), "s")


def _words(header: str) -> list[str]:
    return re.findall(r"[^\W_]+", caseless(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)))
