"""Results in version 1.6 of MegaDetector's format: https://lila.science/megadetector-output-format"""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from camoseg.dataset.listing import Found
from camoseg.imaging.stacks import page_path
from camoseg.imaging.video import is_video
from camoseg.labels.special_classes import NO_CLASS
from camoseg.predictions.results import HIGHEST_SCORE, is_measured, logged_objects
from camoseg.storage.prediction_log import PredictionLog, Result


def write_megadetector(
    path: Path, named: Sequence[tuple[Found, str]], log: PredictionLog, class_names: Sequence[str]
) -> None:
    """`named` has each source with the path under which to list it."""
    categories = {name: str(n) for n, name in enumerate(class_names, 1)}  # 0 stands for "empty"
    images = [
        entry
        for source, file in named
        for entry in _entries(file, list(log.results(source.name)), categories)
    ]
    # Timelapse hides what is under these scores, and has thresholds of its own if they are absent.
    lowest = min(
        (found["conf"] for its in images for found in its["detections"] or ()), default=0.5
    )
    cut = int(min(lowest, 0.5) * 100) / 100
    document = {
        "info": {
            "format_version": "1.6",
            "detector": f"camoseg {version('camoseg')}",
            "detector_metadata": {
                "typical_detection_threshold": cut,
                "conservative_detection_threshold": cut,
            },
        },
        # Camera-trap tools look for the name "animal".
        "detection_categories": {
            number: "animal" if name == NO_CLASS else name for name, number in categories.items()
        },
        "images": images,
    }
    path.write_text(json.dumps(document), "utf-8")


def _entries(
    file: str, results: list[Result], categories: dict[str, str]
) -> Iterator[dict[str, Any]]:
    """One entry for a photo or a video, and one for each page of a stack."""
    frames = list(filter(is_measured, results))
    if not is_video(Path(file)):
        for result in results:
            page = page_path(Path(file), result["frame"]).as_posix() if "frame" in result else file
            if is_measured(result):
                yield {"file": page, "detections": _detections(result, categories)}
            else:
                yield _failure(page, result)
    elif frames:
        last = frames[-1]
        yield {
            "file": file,
            "frame_rate": round(last["frame"] / last["seconds"], 2) if last["seconds"] > 0 else 1,
            "frames_processed": [result["frame"] for result in frames],
            "detections": [
                found | {"frame_number": result["frame"]}
                for result in frames
                for found in _detections(result, categories)
            ],
        }
    elif results:
        yield _failure(file, results[-1])


def _failure(file: str, result: Result) -> dict[str, Any]:
    return {"file": file, "failure": result.get("error", "was out of reach"), "detections": None}


def _detections(result: Result, categories: dict[str, str]) -> list[dict[str, Any]]:
    """A box is its left, top, width and height, as shares of the image's size."""
    height, width = result["size_hw"]
    return [
        {
            "category": categories[found.class_name],
            "conf": min(found.score, HIGHEST_SCORE),
            "bbox": [
                round(found.x_min / width, 6),
                round(found.y_min / height, 6),
                round((found.x_max - found.x_min) / width, 6),
                round((found.y_max - found.y_min) / height, 6),
            ],
        }
        for found in logged_objects(result)
    ]
