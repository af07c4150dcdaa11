"""Labels and speakers that are part of file names, as in `EN_{speaker}_{label}_*`."""

import re
from pathlib import Path, PurePosixPath

from ser_plugins.audio.files import is_audio
from ser_plugins.corpora.records import LABEL
from ser_plugins.errors import SettingsError

_FIELDS = (LABEL, "speaker", "gender", "split")
_WILDCARDS = {"*": "[^/]*?", "?": "[^/]"}


class NamePattern:
    """Fits a file's name, with or without its suffix. Each slash takes in one more folder."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.fields = re.findall(r"\{(.*?)\}", text)
        if not self.fields or len(set(self.fields) & set(_FIELDS)) < len(self.fields):
            known = ", ".join(f"{{{field}}}" for field in _FIELDS)
            raise SettingsError(f"--pattern {text}: use {known}, each once at most, and * or ?")
        if "}{" in text:
            raise SettingsError(f"--pattern {text}: two fields need something between them")
        parts = {f"{{{field}}}": f"(?P<{field}>[^/]+?)" for field in self.fields} | _WILDCARDS
        regex = re.sub(r"\{.*?\}|.", lambda part: parts.get(part[0], re.escape(part[0])), text)
        self._regex = re.compile(f"(?:^|/){regex}$", re.IGNORECASE)
        self.misfit = f"not named like {text}"

    def match(self, path: str) -> dict[str, str] | None:
        path = path.replace("\\", "/")
        if is_audio(Path(path)) and not is_audio(Path(self.text)):
            path = path.removesuffix(PurePosixPath(path).suffix)
        return found.groupdict() if (found := self._regex.search(path)) else None
