"""Finding the recording that an annotation file, or a task's URL, refers to."""

import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePath
from urllib.parse import parse_qs, unquote, urlsplit

from ser_plugins.audio.files import SUFFIXES, find_audio
from ser_plugins.errors import DataError

_UPLOAD = re.compile(r".*/upload/\d+/(?P<stored>(?:[0-9a-f]{8}-)?(?P<name>[^/]+))")


class Recordings:
    """The audio below a folder. Where a recording is missing, its expected path is returned."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def files(self) -> list[Path]:
        return find_audio(self.folder)

    def named_like(self, annotation: PurePath) -> Path:
        """`may/a.wav` for `may/a.TextGrid`. Of several formats, WAV comes first."""
        stem = self.folder / annotation.with_suffix("")
        return self._by_stem.get(stem, Path(f"{stem}.*"))

    def tail(self, path: PurePath) -> PurePath:
        """The end of a path from elsewhere, from the first of its folders that is here too."""
        parts = [part for part in path.parts if part not in (path.anchor, "..")]
        here = (at for at, part in enumerate(parts[:-1]) if (self.folder / part).is_dir())
        return PurePath(*parts[next(here, -1) :])

    def at_url(self, url: str) -> Path:
        """A task's audio, given as a path, a local-files URL, an upload or a copy's remote URL."""
        if (path := self.folder / url).is_file():
            return path
        address = urlsplit(url)
        if "/data/local-files" in address.path:
            url = parse_qs(address.query.replace("+", "%2B")).get("d", [url])[0]
        elif upload := _UPLOAD.fullmatch(unquote(address.path)):
            return self._uploaded(upload["stored"], upload["name"])
        elif address.netloc:
            url = unquote(address.path)
        return self.folder / self.tail(PurePath(url.replace("\\", "/")))

    def _uploaded(self, stored: str, name: str) -> Path:
        found = self._by_upload_name.get(stored) or self._by_upload_name.get(_upload_name(name), [])
        if found[1:]:
            raise DataError(
                f"the upload {stored} could be {found[0]} or {found[1]}: "
                "give a --data_folder that holds only one of them"
            )
        return found[0] if found else self.folder / name

    @cached_property
    def _by_stem(self) -> dict[Path, Path]:
        best_last = sorted(self.files, key=lambda path: -SUFFIXES.index(path.suffix.lower()))
        return {path.with_suffix(""): path for path in best_last}

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in self.files:
            paths[_upload_name(path.name)].append(path)
        return paths


def _upload_name(name: str) -> str:
    """Label Studio stores `call (2).wav` as `call_2.wav`."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFC", name).strip().replace(" ", "_"))
