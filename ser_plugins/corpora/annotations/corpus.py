"""A user's own recordings, labelled in one annotation file or in a folder of them."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

from ser_plugins.audio.files import find_files, is_audio
from ser_plugins.corpora.annotations import audacity, label_studio, praat
from ser_plugins.corpora.annotations.recordings import Recordings
from ser_plugins.corpora.annotations.segments import Segment
from ser_plugins.corpora.manifest import SHORTEST_STRETCH, Manifest
from ser_plugins.corpora.records import Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.vocabulary import is_missing, plain, speaker_of
from ser_plugins.errors import DataError, SettingsError

# Names that diarisers and transcribers start afresh in each recording, less case and punctuation.
_LOCAL_SPEAKER = re.compile(r"(speaker|spkr?)(\d\d?|[a-z])|[a-z\d]|agent|caller|customer")


def format_of(file: Path) -> ModuleType | None:
    """The module that reads a file, if it is an annotation file."""
    try:
        return next(
            (form for form in (praat, audacity, label_studio) if form.recognises(file)), None
        )
    except OSError:
        return None


class Annotations(Manifest):
    """A TextGrid, a label track or a Label Studio export, or a folder of them as one corpus."""

    def __init__(
        self, file: str, columns: Mapping[str, str] | None = None, split: str | None = None
    ) -> None:
        super().__init__(file, columns, split)
        self.is_of_one_recording = format_of(self.file) in (praat, audacity)
        if self.is_of_one_recording:
            self.name = self.fetch().resolve().name

    def read(self, folder: Path) -> list[Entry]:
        if not self.file.exists():
            raise DataError(f"{self.file}: no such file")
        self._remarks = []
        recordings, entries = Recordings(folder), list[Entry]()
        annotated_in: dict[Path, Path] = {}
        for file, form in self._files().items():
            entries += (found := list(self._entries(file, form, recordings)))
            for clip in found:
                if isinstance(clip, Clip) and annotated_in.setdefault(clip.path, file) != file:
                    raise DataError(
                        f"{clip.path}: is labelled in both {annotated_in[clip.path]} and {file}: "
                        "keep only the corrected one"
                    )
        if self.file.is_dir():
            listed = {entry.path for entry in entries}
            entries += [LeftOut(p, "not annotated") for p in recordings.files if p not in listed]
        if any(isinstance(e, Clip) and e.speaker and e.split_by_recording for e in entries):
            self._remarks.append(
                "Names such as SPEAKER_00 tell speakers apart only within a recording, so whole "
                "recordings are split. Give people their own names for a speaker-independent score."
            )
        self._remarks = [f"{self.file}: {remark}" for remark in dict.fromkeys(self._remarks)]
        return entries

    def _files(self) -> dict[Path, ModuleType]:
        files = find_files(self.file) if self.file.is_dir() else [self.file]
        forms = {file: form for file in files if (form := format_of(file))}
        if not forms:
            raise DataError(
                f"{self.file}: holds no TextGrid, Audacity label track or Label Studio export: "
                "give a table by its own name"
            )
        usable = {column for form in forms.values() for column in form.COLUMNS}
        if unused := sorted(self.columns.keys() - usable):
            raise SettingsError(f"--columns {unused[0]}=… does not apply to {self.file}")
        if others := [file.name for file in files if file not in forms and not is_audio(file)]:
            names = textwrap.shorten(", ".join(others), 200, placeholder=" …")
            self._remarks.append(f"Not read, as empty or no annotation files: {names}.")
        return forms

    def _entries(self, file: Path, form: ModuleType, recordings: Recordings) -> Iterator[Entry]:
        name = file.relative_to(self.fetch())
        if not self.file.is_dir() and file.parent.resolve() != recordings.folder.resolve():
            name = Path(recordings.tail(file.absolute()))
        try:
            items = list(form.read(file, self.columns))
            self._remarks += [item for item in items if isinstance(item, str)]
            segments = [item for item in items if isinstance(item, Segment)]
            paths = {
                url: recordings.named_like(name) if url is None else recordings.at_url(url)
                for url in {segment.url for segment in segments}
            }
        except UnicodeError:
            yield Fault(file, "is not UTF-8 or UTF-16 text: save it as UTF-8")
            return
        except (DataError, OSError) as error:
            yield Fault(file, str(error))
            return
        missing = set()
        for segment in segments:
            path = paths[segment.url]
            if segment.left_out or path.is_file():
                yield self._entry(segment, path, f"{name}, {segment.origin}", recordings.folder)
            elif path not in missing:
                missing.add(path)
                yield Fault(path, "no such file", str(name))

    def _entry(self, segment: Segment, path: Path, origin: str, folder: Path) -> Entry:
        start, end, (speaker, channel) = segment.start, segment.end, segment.tier
        if segment.fault or channel == 0:
            return Fault(path, segment.fault or "channels count from 1", origin)
        if segment.left_out or is_missing(segment.label):
            return LeftOut(path, segment.left_out or "no label")
        if start is not None and end is not None and 0 <= end - start < SHORTEST_STRETCH:
            return LeftOut(path, "a point label, or a region too short for speech")
        speaker = speaker_of(speaker or "")
        # `Al+Bo` is overlapping speech, and no third person.
        is_local = bool(speaker and ("+" in speaker or _LOCAL_SPEAKER.fullmatch(plain(speaker))))
        recording = path.relative_to(folder) if path.is_relative_to(folder) else path
        return Clip(
            path,
            segment.label,
            f"{recording.as_posix()}/{speaker}" if is_local else speaker,
            start=start,
            end=end,
            split=self.split,
            origin=origin,
            channel=channel,
            split_by_recording=is_local or not speaker,
        )
