"""Predict on many images, into a folder."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from camoseg.data.listing import Found, PathLike, Paths, as_paths, find_images, with_ending
from camoseg.data.masks import refresh_mask
from camoseg.data.outputs import claim, table
from camoseg.data.probabilities import write_probabilities
from camoseg.data.problems import BadFile, Problems
from camoseg.evaluation.metrics import to_levels
from camoseg.inference.batches import Seen, see
from camoseg.inference.prediction import Prediction, enlarge
from camoseg.inference.segmenter import Segmenter, check_threshold, load
from camoseg.progress import counted, track
from camoseg.runtime.hub import weights_digest
from camoseg.threads import prefetch

_IMAGE_COLUMNS = ("image", "status", "score", "count", "error")
_OBJECT_COLUMNS = ("image", "object", "x_min", "y_min", "x_max", "y_max", "area", "score")


@dataclass(frozen=True)
class Totals:
    with_objects: int
    empty: int
    failed: list[BadFile]

    def __str__(self) -> str:
        found = f"Objects in {counted(self.with_objects, 'image')}, none in {self.empty:,}"
        return f"{found}; {len(self.failed):,} failed." if self.failed else f"{found}."


def predict(
    model: PathLike | Segmenter,
    images: Paths,
    *,
    out: PathLike,
    threshold: float = 0.5,
    min_area: int = 0,
    masks: bool = True,
    device: str = "auto",
) -> Totals:
    """Write masks, probabilities, `images.csv` and `objects.csv`; without `masks`, only the tables.

    An image that cannot be read is listed in the result's `failed`, and the rest are still done.
    """
    check_threshold(threshold)
    problems, out = Problems(), Path(out).expanduser()
    found = find_images(as_paths(images), problems)
    problems.stop_on_error()
    segmenter = model if isinstance(model, Segmenter) else load(model, device=device)

    def finish(
        pair: tuple[Found, Seen],
    ) -> tuple[list[int], list[float], list[list[int]]] | BadFile:
        item, seen = pair
        if isinstance(seen, BadFile):
            return seen
        image, logits = seen
        result = Prediction.from_probs(enlarge(logits, image.size_hw), threshold, min_area)
        if masks:
            name = f"{item.name}.png"
            write_probabilities(
                out / "probabilities" / name, to_levels(result.probs), image.orientation
            )
            refresh_mask(out / "masks" / name, result.mask)
        return result.areas.tolist(), result.scores.tolist(), result.boxes_xyxy.tolist()

    settings = {
        "model": weights_digest(segmenter.folder),
        "threshold": threshold,
        "min_area": min_area,
    }
    statuses, failed = Counter[str](), []
    with (
        claim(out, "predict", settings, {item.name: str(item.path) for item in found}),
        table(out / "images.csv", _IMAGE_COLUMNS) as add_image,
        table(out / "objects.csv", _OBJECT_COLUMNS) as add_object,
    ):
        results = prefetch(
            finish, zip(found, see(segmenter, (item.path for item in found)), strict=True)
        )
        for result, item in zip(track(results, "Predicting", len(found)), found, strict=True):
            name = with_ending(item.name, item.path)
            if isinstance(result, BadFile):
                failed.append(result)
                add_image(name, "failed", "", "", result.message)
                continue
            areas, scores, boxes = result
            statuses[status := "object" if areas else "empty"] += 1
            add_image(name, status, round(max(scores, default=0), 4), len(areas), "")
            for number, (area, score, box) in enumerate(zip(areas, scores, boxes, strict=True), 1):
                add_object(name, number, *box, area, round(score, 4))
    return Totals(statuses["object"], statuses["empty"], failed)
