"""Times as tables give them: the names and units of their columns, and their values."""

import re
from collections.abc import Callable

from ser_plugins.audio.samples import MAX_HOURS
from ser_plugins.corpora.vocabulary import caseless, plain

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
    return f"{whose}({words})(time|timestamp|t)?(in)?(?P<unit>{_UNIT})?"


START = _names("start|begin|beginning|onset|offset|from|tmin|xmin")
END = _names("end|stop|finish|to|until|tmax|xmax")
DURATION = _names("duration|dur|length")
_TIME_WORD = re.compile(
    r"(start|begin|end|stop|onset|offset)(s|ed|n?ing|time|frame|idx|pos|zeit)?"
    r"|anfang|beginn|ende|d[eé]but|inicio"
)
_TIME_NAME = re.compile(_names("times?|timestamps?|timecode|interval|span|range|t[01]"))

_NUMBER = r"\d+\.?\d*(?:e[+-]?\d+)?|\.\d+"
_AMOUNT = re.compile(rf"({_NUMBER}) ?([^\W\d]*)")
_CLOCK = re.compile(rf"(?:(\d+) days?\.? )?(?:(\d+):)?(\d+):({_NUMBER}) ?s?")
_SPELLED_OUT = re.compile(rf"(?:p(?:(\d+)d)?t)?(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?({_NUMBER}) ?s")
# Thousands, where their separator cannot be a decimal mark: 1,200.5, 1.200,5 or 1 200.
_GROUPED = re.compile(r"\d{1,3}([ ']|[,.](?=\d{3}[,.]))\d{3}(\1\d{3})*((?!\1)[,.]\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d+/\d+/\d+|\d+\.\d+\.\d{4}")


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


def fits_a_recording(text: str, header: str) -> bool:
    """Whether a cell is a time within a recording, which a date or a telephone number is not."""
    seconds = seconds_of(text, header, lambda: 48_000)
    return seconds is not None and seconds <= 3600 * MAX_HOURS


def may_place_a_stretch(header: str, values: list[str]) -> bool:
    """Whether a column of an unknown name seems to say where in its file a clip lies."""
    if set(values) == {"0", "1"}:  # A flag, such as end_of_turn.
        return False
    if any(map(_TIME_WORD.fullmatch, _words(header))) or _TIME_NAME.fullmatch(plain(header)):
        numbers = [re.match(r"\W?(\d+)", value) for value in values if not _DATE.match(value)]
        return any(number and len(number[1]) < 10 for number in numbers)  # Longer: Unix time.
    return False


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
