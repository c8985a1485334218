"""Pretrained weights, from a folder or the Hugging Face hub."""

import errno
import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub.constants
from safetensors import SafetensorError, safe_open
from torch import Tensor

from camoseg.errors import CamosegError, is_out_of_memory
from camoseg.progress import say

MODEL_FILES = ["config.json", "*.safetensors", "*.safetensors.index.json"]  # no pickles and no code

_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS


def fetch(name: str) -> Path:
    """The folder that holds a model. The network is used only if it is not here yet."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not is_whole(folder):
            raise CamosegError(f"{folder} needs a config.json and .safetensors weights.")
        return folder
    if not is_whole(folder := download(name, MODEL_FILES, is_whole)):
        raise CamosegError(f"{name} came without .safetensors weights. Retry, or choose another.")
    return folder


def download(name: str, patterns: list[str], is_done: Callable[[Path], bool]) -> Path:
    """Those files of a repository, from the network unless an earlier download `is_done`."""
    # Otherwise each request would describe the user's software.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    snapshot = partial(huggingface_hub.snapshot_download, name, allow_patterns=patterns)
    with suppress(OSError, ValueError):
        if is_done(folder := Path(snapshot(local_files_only=True))):
            return folder
    say(f"Downloading {name}")
    try:
        return Path(snapshot())
    except Exception as error:  # the hub, its HTTP client and its storage each have their own
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise CamosegError(
                f"{name} cannot be saved in {huggingface_hub.constants.HF_HUB_CACHE}: "
                f"{error.strerror}. Free some space, or set HF_HOME to a folder you can write to."
            ) from None
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise CamosegError(
            f"{name} is not a folder, and downloading it failed: {cause} "
            "Check the name and the connection, or give a folder that holds the model."
        ) from None


def model_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in MODEL_FILES for file in folder.glob(pattern))


def read_config(folder: Path) -> dict[str, Any]:
    with loading(folder):
        return dict(json.loads((folder / "config.json").read_bytes()))


def weights_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in model_files(folder):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def fingerprints(name: str) -> dict[str, str]:
    """A hub's model is known by its name, but a folder's weights may be replaced."""
    folder = Path(name).expanduser()
    return {name: weights_digest(folder)} if name and folder.is_dir() else {}


def load_pretrained(kind: Any, folder: Path) -> Any:
    """A transformers model in float32. One that would be partly random is refused.

    Its files could otherwise name a pickle to load, or an attention kernel to download and run.
    """
    with loading(folder), _quiet_transformers():
        named = [read_config(folder).get("transformers_weights", ".safetensors")]
        for index in folder.glob("*.safetensors.index.json"):
            named += json.loads(index.read_bytes()).get("weight_map", {}).values()
        if other := next((name for name in named if not str(name).endswith(".safetensors")), None):
            raise CamosegError(f"{folder} names {other} as weights. Give a model in .safetensors.")
        model, report = kind.from_pretrained(
            folder,
            dtype="float32",
            attn_implementation="sdpa",
            use_safetensors=True,
            output_loading_info=True,
        )
    if missing := report["missing_keys"]:
        raise _lacking(folder, min(missing))
    return model


@contextmanager
def reading_weights(folder: Path, prefix: str) -> Iterator[Callable[[str], Tensor]]:
    """Gives each weight by name, in float32. Those that are not asked for are never read.

    A model that was saved with a head has `prefix` before each name.
    """
    with loading(folder), ExitStack() as stack:
        files = [stack.enter_context(safe_open(p, "pt")) for p in folder.glob("*.safetensors")]
        homes = {name: file for file in files for name in file.keys()}  # noqa: SIM118

        def read(name: str) -> Tensor:
            name = prefix + name if prefix + name in homes else name
            if name not in homes:
                raise _lacking(folder, name)
            weight: Tensor = homes[name].get_tensor(name)
            return weight.float()

        yield read


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Explain a failure."""
    try:
        yield
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:300]
        raise CamosegError(
            f"{folder} cannot be loaded: {cause}. Copy or download it again."
        ) from None


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It remarks on the parts that we leave unused."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _lacking(folder: Path, name: str) -> CamosegError:
    return CamosegError(f"{folder} lacks weights such as {name}. Download it again.")


def is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))
