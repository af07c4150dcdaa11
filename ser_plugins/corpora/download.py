"""Fetching a corpus's archive, once."""

import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from ser_plugins.errors import DataError
from ser_plugins.storage import atomic, cache_folder, fingerprint

USER_AGENT = "ser-plugins (speech emotion recognition)"  # Zenodo refuses that of requests
RETRIES = 3  # after 1, 2 and 3 s


class Archive(NamedTuple):
    url: str  # Of a zip or tar file.
    checksum: str  # "sha256:…" or "md5:…".


def download(name: str, archive: Archive) -> Path:
    """The archive's contents, in the cache. The folder exists only once it is whole."""
    from filelock import FileLock

    folder = cache_folder() / "corpora" / f"{name}-{fingerprint(archive.checksum)[:8]}"
    if folder.is_dir():
        return folder
    advice = f"fetch {archive.url} yourself, unzip it and give the folder with --data_folder"
    try:
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                with atomic(folder) as draft:
                    _unpack(_fetch(archive, draft.with_name(f"{name}.archive")), draft)
    except OSError as error:
        raise DataError(f"cannot download {name} ({_cause(error)}): {advice}") from error
    except ValueError as error:
        raise DataError(f"the download of {name} fails its checksum: {advice}") from error
    return folder


def _fetch(archive: Archive, path: Path) -> str:
    import pooch

    files = pooch.Pooch(
        path.parent,
        base_url="",
        registry={path.name: archive.checksum},
        urls={path.name: archive.url},
        retry_if_failed=RETRIES,
    )
    downloader = pooch.HTTPDownloader(progressbar=True, headers={"User-Agent": USER_AGENT})
    return files.fetch(path.name, downloader=downloader)


def _unpack(file: str, folder: Path) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as zipped:
            zipped.extractall(folder)
    else:
        with tarfile.open(file) as tarred:
            tarred.extractall(folder, filter="data")


def _cause(error: OSError) -> str:
    from requests import HTTPError, RequestException

    if isinstance(error, HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    if isinstance(error, RequestException):
        return f"the connection failed: {type(error).__name__}"
    return error.strerror or type(error).__name__
