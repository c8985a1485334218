"""Train a prompt-free segmenter of hard-to-see objects from a few masks, boxes or clicks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from camoseg.distributed import join_launcher
from camoseg.errors import CamosegError

if TYPE_CHECKING:
    from camoseg.annotation.annotator import Annotator
    from camoseg.api.annotate import annotate
    from camoseg.api.benchmark import benchmark
    from camoseg.api.cache import cache
    from camoseg.api.check import check
    from camoseg.api.compare import compare
    from camoseg.api.compress import compress
    from camoseg.api.demo import demo
    from camoseg.api.export import export
    from camoseg.api.export_labels import export_labels
    from camoseg.api.label import label
    from camoseg.api.predict import predict
    from camoseg.api.review import review
    from camoseg.api.suggest import suggest
    from camoseg.api.train import train
    from camoseg.evaluation.folders import evaluate
    from camoseg.inference.prediction import Prediction
    from camoseg.inference.segmenter import Segmenter, load

__version__ = "0.1.0"

__all__ = [
    "Annotator",
    "CamosegError",
    "Prediction",
    "Segmenter",
    "annotate",
    "benchmark",
    "cache",
    "check",
    "compare",
    "compress",
    "demo",
    "evaluate",
    "export",
    "export_labels",
    "join_launcher",
    "label",
    "load",
    "predict",
    "review",
    "suggest",
    "train",
]

# Each name is imported on first use, since torch takes seconds to load.
_MODULES = {
    "Annotator": "annotation.annotator",
    "Prediction": "inference.prediction",
    "Segmenter": "inference.segmenter",
    "evaluate": "evaluation.folders",
    "load": "inference.segmenter",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'camoseg' has no attribute {name!r}")
    return getattr(import_module(f"camoseg.{_MODULES.get(name, f'api.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
