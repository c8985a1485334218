"""Study a few of the user's labels, to choose the student and to learn whether SAM helps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from camoseg.dataset.holdout import varied
from camoseg.imaging.geometry import box_area, mask_iou, object_windows
from camoseg.imaging.views import View, resize_ids, resize_map, scaled_down
from camoseg.labelling.weak import complete, teacher_views
from camoseg.labelling.zoom import crop_around
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.settings import Settings
from camoseg.teacher.teacher import Prompt, Teacher

_STUDIED = 24  # labelled images
_SIDE = 448  # an image, or a tile, is studied at up to this many pixels along a side
_THUMBNAIL = 128, 128
_MOST_PIXELS = 32_000_000  # in all, which limits how many tiled images are studied
_PATCHES = 32  # along a side of a view, for the default encoder
_COARSE_ENOUGH = 0.7  # an IoU: whole animals give about .9, and cells, leaves or cracks under .6
_TOUCHING_SHARE = 0.02  # of the objects, above which the student learns to part them
_TOUCHING_IMAGES = 2  # the fewest, since a single pair may be a slip or two clicks on one object
_REDRAWN = 8  # objects in an image, the largest first
_SINGLE_SHARE = 0.75  # of the images


class Findings(Settings):
    """What the labels are like. The defaults describe one large object in each image."""

    class_names: tuple[str, ...] = ()
    # The objects are thin, tiny or intricate beside the encoder's patches. None if never studied.
    are_fine: bool | None = False
    touch: bool = False  # some objects touch others of their class
    are_many: bool = False  # a typical image holds several objects
    are_single: bool = False  # most images hold exactly one object
    teacher_iou: float | None = None  # of SAM's masks, from the boxes of the user's own masks
    box_score: float | None = None  # the IoU that SAM itself expects of its answers to the boxes
    contrast: float | None = None  # a typical image's standard deviation, in grey levels
    aspect: float = 1  # a typical image's or tile's width over its height


class _Studied(NamedTuple):
    objects: Objects  # at a reduced size
    touching: int  # counted at full size, since reducing closes the narrow gaps between objects


@dataclass(frozen=True)
class Study:
    """`teacher` may be None unless the labels have boxes or clicks."""

    labelled: Sequence[Sample]
    teacher: Teacher | None
    tile: int | None

    @property
    def objects(self) -> dict[Sample, Objects]:
        """The objects of a varied few of the images, at a reduced size."""
        return {sample: studied.objects for sample, studied in self._studied.items()}

    @cached_property
    def _chosen(self) -> list[Sample]:
        chosen = varied([s for s in self.labelled if s.kind != "empty"], _STUDIED, 0)
        largest = max((np.prod(self._size(sample)) for sample in chosen), default=1)
        return varied(chosen, max(int(_MOST_PIXELS // largest), 2), 0)

    @cached_property
    def _studied(self) -> dict[Sample, _Studied]:
        if teacher := self.teacher:
            teacher.encodings.fill(teacher_views(self._chosen, teacher), "Studying the labels")
        found = {sample: self._study(sample) for sample in self._chosen}
        return {sample: studied for sample, studied in found.items() if len(studied.objects)}

    def findings(self, class_names: tuple[str, ...]) -> Findings:
        every = list(self.objects.values())
        common = Findings(
            class_names=class_names,
            box_score=self._box_score(),
            aspect=self._aspect(),
            contrast=self._contrast(),
        )
        if not every:
            return common
        coarse_ious = [_coarse_iou(its.mask, self._grid(s)) for s, its in self.objects.items()]
        touching = [studied.touching for studied in self._studied.values() if studied.touching]
        return Findings(
            **common.model_dump(exclude_unset=True),
            are_fine=bool(np.median(coarse_ious) < _COARSE_ENOUGH),
            touch=sum(touching) > _TOUCHING_SHARE * sum(map(len, every))
            and len(touching) >= min(_TOUCHING_IMAGES, len(every)),
            are_single=bool(np.mean([len(its) == 1 for its in every]) >= _SINGLE_SHARE),
            are_many=bool(np.median([*map(_main_count, every)]) > 1),
        )

    def teacher_iou(self) -> float | None:
        """How well SAM typically redraws the user's masks from their boxes. None without masks."""
        masks = {s: objects for s, objects in self.objects.items() if s.kind == "mask"}
        if (teacher := self.teacher) is None or not masks:
            return None
        teacher.encodings.fill([teacher.view(s.image) for s in masks], "Trying the teacher")
        return float(np.median([_redrawn_iou(*pair, teacher) for pair in masks.items()]))

    def _box_score(self) -> float | None:
        """The median over the images of SAM's score for the largest box. None without boxes."""
        if (teacher := self.teacher) is None:
            return None
        scores = []
        for sample in (sample for sample in self._chosen if sample.boxes):
            box = max((box.xyxy for box in sample.boxes), key=box_area)
            crop = crop_around(box, sample.image.size_hw) if teacher.settings.zoom else None
            view = teacher.view(sample.image, crop)
            scores.append(teacher.segment(view, teacher.encodings[view], Prompt(box)).scores[0])
        return float(np.median(scores)) if scores else None

    def _contrast(self) -> float:
        thumbnails = (View(sample.image, _THUMBNAIL).pixels() for sample in self._chosen)
        return float(np.median([pixels.std() for pixels in thumbnails]))

    def _aspect(self) -> float:
        sizes = np.minimum([s.image.size_hw for s in self.labelled], self.tile or np.inf)
        return float(np.exp(np.median(np.log(sizes[:, 1] / sizes[:, 0]))))

    def _study(self, sample: Sample) -> _Studied:
        objects = complete(sample, self.teacher).objects if self.teacher else sample.objects()
        reduced = resize_ids(objects.numbers, self._size(sample))
        return _Studied(Objects.of_numbers(reduced, objects.classes), _touching(objects))

    def _size(self, sample: Sample) -> tuple[int, int]:
        return scaled_down(sample.image.size_hw, _SIDE / (self.tile or max(sample.image.size_hw)))

    def _grid(self, sample: Sample) -> tuple[int, int]:
        """How many patches cover the image, down and across."""
        rows, columns = (max(side / (self.tile or side), 1) for side in sample.image.size_hw)
        return round(rows * _PATCHES), round(columns * _PATCHES)


def _coarse_iou(mask: NDArray[np.bool_], grid_hw: tuple[int, int]) -> float:
    """How well a mask survives being drawn in whole patches."""
    cells = (resize_map(mask, grid_hw) > 0.5).astype(np.int32)
    return mask_iou(mask, resize_ids(cells, (mask.shape[0], mask.shape[1])) > 0)


def _touching(objects: Objects) -> int:
    """How many objects touch another of their own class."""
    if len(objects) < 2:
        return 0
    numbers, classes = objects.numbers, objects.classes
    highest = ndimage.maximum_filter(numbers, 3)
    meets = (numbers > 0) & (highest > numbers)
    pairs = set(zip(numbers[meets].tolist(), highest[meets].tolist(), strict=True))
    return len({n for a, b in pairs if classes[a - 1] == classes[b - 1] for n in (a, b)})


def _main_count(objects: Objects) -> int:
    """How many objects are more than specks beside the largest."""
    areas = np.bincount(objects.numbers.ravel())[1:]
    return int(np.count_nonzero(areas >= 0.05 * areas.max()))


def _redrawn_iou(sample: Sample, objects: Objects, teacher: Teacher) -> float:
    """The IoU, pooled over an image's largest objects, of SAM's answers to their boxes."""
    numbers, view = objects.numbers, teacher.view(sample.image)
    scale_y, scale_x = np.divide(sample.image.size_hw, numbers.shape).tolist()
    features, windows = teacher.encodings[view], object_windows(numbers)
    shared = either = 0
    for index in np.argsort(-np.bincount(numbers.ravel())[1:], kind="stable")[:_REDRAWN]:
        y, x = windows[index]
        box = x.start * scale_x, y.start * scale_y, x.stop * scale_x, y.stop * scale_y
        logits = teacher.segment(view, features, Prompt(box)).logits[0]
        drawn, true = resize_map(logits, numbers.shape) > 0, numbers == index + 1
        shared += int(np.count_nonzero(drawn & true))
        either += int(np.count_nonzero(drawn | true))
    return shared / either
