"""Pretrained weights, from a folder or the Hugging Face hub."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from camoseg.errors import CamosegError, is_out_of_memory
from camoseg.runtime.downloads import download
from camoseg.runtime.rounding import Rounded

MODEL_FILES = ["config.json", "*.safetensors", "*.safetensors.index.json"]  # no pickles and no code


def fetch(name: str) -> Path:
    """The folder that holds a model. The model is downloaded only if it is not here yet."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not is_whole(folder):
            raise CamosegError(f"{folder} needs a config.json and .safetensors weights.")
        return folder
    if not is_whole(folder := download(name, MODEL_FILES, is_whole)):
        raise CamosegError(f"{name} came without .safetensors weights. Retry, or choose another.")
    return folder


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
    """A digest of a local folder's weights, which may be replaced. A hub model needs none."""
    folder = Path(name).expanduser()
    return {name: weights_digest(folder)} if name and folder.is_dir() else {}


def load_pretrained(kind: Any, folder: Path) -> Any:
    """A transformers model in float32. A model with missing weights is refused.

    The weight format and the attention kernel are fixed here, because the model's config could
    otherwise name a pickle to load, or a kernel to download and run.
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
        raise _missing_weight(folder, min(missing))
    return model


def rounded_names(name: str) -> list[str]:
    """What a saved model calls the parts of a `Rounded` weight."""
    return [f"{name}.{part}" for part in Rounded._fields]


def weight_names(folder: Path) -> list[str]:
    """The names that `reading_weights` can read."""
    names = set()
    for path in folder.glob("*.safetensors"):
        with loading(folder), safe_open(path, "pt") as file:
            names |= set(file.keys())
    return sorted({n.rpartition(".")[0] if n.endswith(Rounded._fields) else n for n in names})


@contextmanager
def reading_weights(folder: Path, prefix: str) -> Iterator[Callable[[str], Tensor]]:
    """Yields a function that reads one weight by name, in float32. Other weights are never read.

    A model that was saved with a head has `prefix` before each name.
    """
    with loading(folder), ExitStack() as stack:
        files = [stack.enter_context(safe_open(p, "pt")) for p in folder.glob("*.safetensors")]
        file_of = {name: file for file in files for name in file.keys()}  # noqa: SIM118

        def read(name: str) -> Tensor:
            if set(parts := rounded_names(name)) <= file_of.keys():
                return Rounded(*(file_of[part].get_tensor(part) for part in parts)).restored()
            name = prefix + name if prefix + name in file_of else name
            if name not in file_of:
                raise _missing_weight(folder, name)
            weight: Tensor = file_of[name].get_tensor(name)
            return weight.float()

        yield read


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Turn a failure to load `folder` into a message that names the folder."""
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
    """Hide transformers' progress bar and its report of unused weights, inside the block only."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    # disable_progress_bar() would also reset the host's settings for the hub's bars.
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _missing_weight(folder: Path, name: str) -> CamosegError:
    return CamosegError(f"{folder} lacks weights such as {name}. Download it again.")


def is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))
