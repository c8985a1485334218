"""From a model's map of an image to proposed objects, with SAM's outline where that helps."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import logit

from camoseg.annotation.areas import Area
from camoseg.annotation.head import Maps
from camoseg.annotation.label import Label, Shape
from camoseg.annotation.outlining import Logits, Outliner
from camoseg.imaging.geometry import mask_iou, regions
from camoseg.imaging.images import ImageFile
from camoseg.imaging.views import resize_map
from camoseg.inference.prediction import Prediction
from camoseg.labelling.prompts import hybrid_prompt

_SMOOTHING = 1.2  # in cells, to hide the patches' grid
_MOST_OUTLINED = 24  # objects in an image, largest first; each takes a pass of SAM's decoder
_LEAST_AGREEMENT = 0.4  # the IoU under which SAM has drawn something else, as it does for cracks
_CLOSE_AGREEMENT = 0.8  # a trained model is right more often, so SAM may change less
_SAM_WEIGHT, _SAM_LIMIT = 2, 5  # so SAM decides the outline, but cannot overrule a sure model


def from_maps(maps: Maps, image: ImageFile, outliner: Outliner, smallest: float) -> Label:
    """The head's objects. Beside the largest, those under `smallest` of the image are dropped."""
    logits = ndimage.gaussian_filter(maps.logits, _SMOOTHING)
    numbers, _ = regions(logits > 0)
    shares = np.bincount(numbers.ravel())[1:] / numbers.size
    order = np.argsort(-shares, kind="stable")
    kept = [index for index in order if index == order[0] or shares[index] >= smallest]
    shapes, taken = [], Area.empty(image.size_hw)
    for rank, index in enumerate(kept):
        region = numbers == index + 1
        own = np.where(region, logits, -np.abs(logits))
        if rank < _MOST_OUTLINED:
            own = _with_outline(own, image, outliner, _LEAST_AGREEMENT)
        area = _enlarged(own, image)
        if 2 * len(new := area - taken) > len(area):  # or else it is a part of an earlier object
            shapes.append(Shape(new, _likeliest_class(maps, region), "model"))
            taken |= new
    return Label(tuple(shapes), Area.empty(image.size_hw), is_aided=True)


def from_prediction(found: Prediction, image: ImageFile, outliner: Outliner) -> Label:
    """A trained model's objects. SAM helps only with an object that is alone and large."""
    shapes = Label.of_objects(found.objects, found.class_names[0], "model").shapes
    if len(shapes) == 1 and found.areas[0] > 0.01 * found.mask.size:
        logits = logit(resize_map(found.probs, (256, 256)).clip(0.02, 0.98))
        if (outlined := _with_outline(logits, image, outliner, _CLOSE_AGREEMENT)) is not logits:
            shapes = (Shape(_enlarged(outlined, image), shapes[0].class_name, "model"),)
    return Label(shapes, Area.empty(image.size_hw), is_aided=True)


def _with_outline(logits: Logits, image: ImageFile, outliner: Outliner, least: float) -> Logits:
    """Blend one object's map with SAM's closest reading of it, if their IoU is at least `least`."""
    if (prompt := hybrid_prompt(mask := logits > 0, image.size_hw)) is None:
        return logits
    answer = outliner.ask(outliner.whole_view(image), prompt, candidates=True)
    readings = [resize_map(reading, logits.shape) for reading in answer.logits]
    best = max(readings, key=lambda reading: mask_iou(reading > 0, mask))
    if mask_iou(best > 0, mask) < least:
        return logits
    blend = logits + (_SAM_WEIGHT * best).clip(-_SAM_LIMIT, _SAM_LIMIT)
    parts, _ = regions(blend > 0)
    areas = np.bincount(parts.ravel(), (blend > 0).ravel())
    return np.where(areas[parts] >= 0.1 * areas.max(), blend, -np.abs(blend))  # without specks


def _enlarged(logits: Logits, image: ImageFile) -> Area:
    return Area.of_logits(logits, (0, 0, *image.size_hw[::-1]), image.size_hw)


def _likeliest_class(maps: Maps, region: NDArray[np.bool_]) -> str:
    def total(name: str) -> float:
        scores = maps.class_scores[name]
        return float((scores * resize_map(region, scores.shape)).sum())

    return max(sorted(maps.class_scores), key=total)
