"""Fetching a corpus's archive, once."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from ser_plugins.errors import DataError
from ser_plugins.storage import atomic, cache_folder, fingerprint


class Archive(NamedTuple):
    url: str  # Of a zip file.
    checksum: str  # "sha256:…" or "md5:…".


def download(name: str, archive: Archive) -> Path:
    """The archive's contents, in the cache. The folder exists only once it is whole."""
    import pooch
    from filelock import FileLock

    folder = cache_folder() / "corpora" / f"{name}-{fingerprint(archive.checksum)[:8]}"
    if folder.is_dir():
        return folder
    advice = f"fetch {archive.url} yourself, unzip it and give the folder with --data_folder"
    try:
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                with atomic(folder) as draft:
                    zipped = pooch.retrieve(*archive, path=draft.parent, progressbar=True)
                    with zipfile.ZipFile(zipped) as contents:
                        contents.extractall(draft)
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise DataError(f"cannot download {name} ({cause}): {advice}") from error
    except ValueError as error:
        raise DataError(f"the download of {name} fails its checksum: {advice}") from error
    return folder
