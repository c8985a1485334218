"""From a model's map of an image to proposed objects, with SAM's outline where that helps."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import logit

from camoseg.annotation.areas import Area
from camoseg.annotation.head import Maps
from camoseg.annotation.label import Label, Shape
from camoseg.annotation.outlining import Logits, Outliner
from camoseg.imaging.geometry import extent, mask_iou, regions
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import View, resize_map
from camoseg.inference.prediction import Prediction
from camoseg.labelling.prompts import hybrid_prompt
from camoseg.teacher.teacher import Prompt

_FAINTEST = 0.3  # of the strongest region's summed logits
_CROP_SCALE, _SMALLEST_CROP = 1.5, 0.25  # times the objects' extent, and of the image's side
_LARGEST_CROP = 0.7  # of the image's area: a larger crop shows too little more
_MOST_OUTLINED = 24  # objects in an image, largest first; each takes a pass of SAM's decoder
_LEAST_AGREEMENT = 0.4  # the IoU under which SAM has drawn something else, as it does for cracks
_CLOSE_AGREEMENT = 0.8  # a trained model is right more often, so SAM may change less
_SAM_WEIGHT, _SAM_LIMIT = 2, 5  # so SAM decides the outline, but cannot overrule a sure model


def cleaned(maps: Maps, usual_count: float) -> Maps:
    """Without the regions that are faint beside the strongest.

    `usual_count` is how many objects an image has. The more there are, the fainter may a region be.
    """
    numbers, _ = regions(maps.logits > 0)
    strengths = np.bincount(numbers.ravel(), maps.logits.clip(0).ravel())
    is_kept = strengths[numbers] >= strengths.max() * _FAINTEST / usual_count
    return replace(maps, logits=np.where(is_kept, maps.logits, -np.abs(maps.logits)))


def closer_crop(maps: Maps, size_hw: tuple[int, int]) -> Crop | None:
    """A crop round the objects for a second look, if they fill only a part of the image."""
    if (box := extent(maps.logits > 0)) is None:
        return None
    start, stop = np.reshape(box, (2, 2)) / maps.logits.shape[::-1]
    sides = ((stop - start) * _CROP_SCALE).clip(_SMALLEST_CROP, 1)
    sides = np.maximum(sides, 0.6 * sides.max())  # a narrow crop would be stretched out of shape
    first = ((start + stop - sides) / 2).clip(0, 1 - sides)
    left, top, right, bottom = map(int, (np.stack([first, first + sides]) * size_hw[::-1]).flat)
    is_useful = sides.prod() < _LARGEST_CROP and left < right and top < bottom
    return (left, top, right, bottom) if is_useful else None


def with_second_look(
    whole: Maps, closer: Maps, crop: Crop, size_hw: tuple[int, int]
) -> Maps | None:
    """The mean of both maps over the crop. None if the objects reach out of the crop."""
    cells = np.array(crop) * np.tile(np.divide(whole.logits.shape, size_hw)[::-1], 2)
    box = np.array(extent(whole.logits > 0) or cells)
    if (box[:2] < cells[:2] - 1).any() or (box[2:] > cells[2:] + 1).any():
        return None
    source = tuple(cells.clip(0, np.tile(whole.logits.shape[::-1], 2)))
    part = Image.fromarray(whole.logits).resize(
        closer.logits.shape[::-1], Image.Resampling.BILINEAR, source
    )
    return replace(closer, logits=(np.asarray(part) + closer.logits) / 2)


def from_maps(maps: Maps, view: View, outliner: Outliner) -> Label:
    """An object for each region of the head's map. The map spans `view`, which is SAM's."""
    numbers, _ = regions(maps.logits > 0)
    nothing = Area.empty(view.image.size_hw)
    shapes, taken = [], nothing
    for rank, index in enumerate(np.argsort(-np.bincount(numbers.ravel())[1:], kind="stable")):
        region = numbers == index + 1
        own = np.where(region, maps.logits, -np.abs(maps.logits))
        if rank < _MOST_OUTLINED:
            own = _with_outline(own, view, outliner, _LEAST_AGREEMENT)
        area = Area.of_logits(own, view.region_xyxy, view.image.size_hw)
        if 2 * len(new := area - taken) > len(area):  # or else it is a part of an earlier object
            shapes.append(
                Shape(new, _likeliest_class(maps, region), "model", crop_xyxy=view.crop_xyxy)
            )
            taken |= new
    return Label(tuple(shapes), nothing, is_aided=True)


def from_prediction(found: Prediction, image: ImageFile, outliner: Outliner) -> Label:
    """A trained model's objects. SAM helps only with an object that is alone and large."""
    shapes = Label.of_objects(found.objects, found.class_names[0], "model").shapes
    if len(shapes) == 1 and found.areas[0] > 0.01 * found.mask.size:
        view, logits = (
            outliner.view(image),
            logit(resize_map(found.probs, (256, 256)).clip(0.02, 0.98)),
        )
        if (outlined := _with_outline(logits, view, outliner, _CLOSE_AGREEMENT)) is not logits:
            area = Area.of_logits(outlined, view.region_xyxy, image.size_hw)
            shapes = (replace(shapes[0], area=area),)
    return Label(shapes, Area.empty(image.size_hw), is_aided=True)


def _with_outline(logits: Logits, view: View, outliner: Outliner, least: float) -> Logits:
    """Blend one object's map with SAM's closest reading of it, if their IoU is at least `least`."""
    seen = hybrid_prompt(mask := logits > 0, view.size_hw)
    if seen is None or seen.points_xy is None:
        return logits
    left, top, right, bottom = view.locate(np.array(seen.box_xyxy)).flat
    prompt = Prompt((left, top, right, bottom), view.locate(seen.points_xy))
    answer = outliner.ask(view, prompt, candidates=True)
    readings = [resize_map(reading, logits.shape) for reading in answer.logits]
    best = max(readings, key=lambda reading: mask_iou(reading > 0, mask))
    if mask_iou(best > 0, mask) < least:
        return logits
    blend = logits + (_SAM_WEIGHT * best).clip(-_SAM_LIMIT, _SAM_LIMIT)
    parts, _ = regions(blend > 0)
    areas = np.bincount(parts.ravel(), (blend > 0).ravel())
    return np.where(areas[parts] >= 0.1 * areas.max(), blend, -np.abs(blend))  # without specks


def _likeliest_class(maps: Maps, region: NDArray[np.bool_]) -> str:
    def total(name: str) -> float:
        scores = maps.class_scores[name]
        return float((scores * resize_map(region, scores.shape)).sum())

    return max(sorted(maps.class_scores), key=total)
