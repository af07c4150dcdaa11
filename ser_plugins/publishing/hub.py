"""Uploading a model's files to the hub in one commit, after checking the repository."""

import logging
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.utils import validate_repo_id

from ser_plugins.errors import SerError, SettingsError
from ser_plugins.hub_errors import LOG_IN
from ser_plugins.inference.location import DESCRIPTION

logger = logging.getLogger(__name__)


def check_target(name: str, needs_token: bool) -> None:
    """Refuse what is sure to fail, before any work is done."""
    try:
        validate_repo_id(name)
        name.index("/")
    except ValueError:
        raise SettingsError(f"{name} is not a hub name such as user/name") from None
    if needs_token and get_token() is None:
        raise SettingsError(f"publishing needs a token: {LOG_IN}")


def upload(files: Sequence[Path], name: str, public: bool = False) -> str:
    """Return the new revision. A repository that exists keeps its visibility and its history."""
    hub = HfApi(token=True)
    try:
        hub.create_repo(name, private=not public, exist_ok=True)
        repository = hub.model_info(name)
        held = {file.rfilename for file in repository.siblings or []} - {".gitattributes"}
        if not (public or repository.private):
            raise SettingsError(f"{name} exists, and is public: give --public, or another name")
        if held - {"README.md"} and DESCRIPTION not in held:
            raise SettingsError(f"{name} holds something other than a model: give another name")
        additions = [CommitOperationAdd(file.name, file) for file in files]
        commit = hub.create_commit(name, additions, commit_message="Publish with ser-plugins")
    except SerError:
        raise
    except Exception as error:  # the client's, its HTTP library's and Xet's share no base class
        causes = filter(None, (error, error.__cause__))
        reason = " ".join(" ".join(map(str, causes)).split())
        raise SerError(f"cannot publish to {name}: {reason}") from error
    logger.info("%s is %s.", commit.repo_url, "private" if repository.private else "public")
    if public and repository.private:
        logger.warning("It was private, and has a history: make it public in its settings.")
    return commit.oid
