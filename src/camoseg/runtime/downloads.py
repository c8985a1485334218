"""Downloads from the Hugging Face hub: pinned where possible, and without telemetry."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import huggingface_hub.constants

from camoseg.errors import CamosegError
from camoseg.progress import say

# A later upload to one of these repositories must not change anyone's results.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-with-registers-large": "e4c89a4e05589de9b3e188688a303d0f3c04d0f3",
    "facebook/sam2.1-hiera-small": "ee5bba1d82bb8749febdf90f45e84b687142ba03",
    "facebook/sam-vit-huge": "87aecf0df4ce6b30cd7de76e87673c49644bdf67",
}

_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS


def download(name: str, patterns: list[str], is_done: Callable[[Path], bool]) -> Path:
    """The local folder with the repository's files that match `patterns`.

    The network is not used if `is_done` accepts the folder of an earlier download.
    """
    revision = REVISIONS.get(name)
    with _without_telemetry():
        snapshot = partial(
            huggingface_hub.snapshot_download, name, revision=revision, allow_patterns=patterns
        )
        with suppress(OSError, ValueError):
            if is_done(folder := Path(snapshot(local_files_only=True))):
                return folder
        say(f"Downloading {name}")
        try:
            return Path(snapshot())
        except Exception as error:  # the hub, its HTTP client and its storage share no base class
            raise CamosegError(_explain(name, error)) from None


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """Requests would describe the user's software. The hub has only this global switch."""
    constants = huggingface_hub.constants
    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


def _explain(name: str, error: BaseException) -> str:
    from huggingface_hub.errors import LocalEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # the hub wraps most failed requests in this error
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return (
            f"{name} cannot be saved in {huggingface_hub.constants.HF_HUB_CACHE}: "
            f"{error.strerror}. Free some space, or set HF_HOME to a folder you can write to."
        )
    return (
        f"{name} is not a folder, and downloading it failed: {_cause_and_remedy(name, error)} "
        "You can also give a folder that holds the model."
    )


def _cause_and_remedy(name: str, error: BaseException) -> str:
    from huggingface_hub import errors

    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else 0
    if isinstance(error, errors.HFValidationError):
        return "a model on the hub is named OWNER/NAME. Check the name or the path."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set, and the model is not in the cache. Unset it for one run."
    if isinstance(error, errors.GatedRepoError):
        return (
            f"its owner restricts access. Accept the terms at https://huggingface.co/{name}, "
            "then run `hf auth login`."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return (
            f"the server lacks revision {REVISIONS.get(name, 'main')}. If HF_ENDPOINT names a "
            "mirror, unset it."
        )
    if isinstance(error, errors.RepositoryNotFoundError):  # the hub answers 401 for both causes
        return (
            "the hub has no model of that name, or the model is private. Check the spelling, or "
            "run `hf auth login` with an account that can see it."
        )
    if status == 401:
        return (
            "the hub rejected your access token (HTTP 401). Renew it with `hf auth login --force`, "
            "or run `hf auth logout` and unset HF_TOKEN, since public models need no token."
        )
    if status == 403:
        return (
            "access was refused (HTTP 403). Check that your firewall or proxy allows "
            "huggingface.co, and that your access token may read this model."
        )
    if status == 429 or status >= 500:
        return f"the hub is busy or down (HTTP {status}). Repeat the command in a few minutes."
    cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return f"{cause}. Check the connection, and set HTTPS_PROXY if your network has a proxy."
