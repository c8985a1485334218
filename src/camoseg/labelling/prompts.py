"""Turn a predicted mask into a prompt, as ST-SAM does (Eqs. 7 and 8)."""

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.geometry import Points, extent, main_regions
from camoseg.teacher.teacher import Prompt


def hybrid_prompt(mask: NDArray[np.bool_], image_hw: tuple[int, int]) -> Prompt | None:
    """One box round all the main regions and a point inside each, or None for an empty mask.

    The mask covers the whole image at any resolution. The prompt is in the image's pixels.
    """
    numbers, windows, kept = main_regions(mask)
    box = extent(np.isin(numbers, np.add(kept, 1)))  # Eq. 7
    if box is None:
        return None
    centres = [
        np.add(safe_centre(numbers[windows[i]] == i + 1), [s.start for s in windows[i][::-1]])
        for i in kept
    ]
    scale_x, scale_y = image_hw[1] / mask.shape[1], image_hw[0] / mask.shape[0]
    box_xyxy = box[0] * scale_x, box[1] * scale_y, box[2] * scale_x, box[3] * scale_y
    return Prompt(box_xyxy, np.array(centres) * (scale_x, scale_y))


def safe_centre(region: NDArray[np.bool_]) -> Points:
    """A point (x, y) inside the region, at or near its centroid (ST-SAM Eq. 8).

    If the centroid is outside the region, take the nearest pixel of the region on its major axis,
    or the nearest pixel in any direction if the axis misses the region.
    """
    pixels = np.argwhere(region)[:, ::-1] + 0.5
    centroid = pixels.mean(axis=0)
    if region[int(centroid[1]), int(centroid[0])]:
        return np.asarray(centroid)
    offsets = pixels - centroid
    minor_axis = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, 0]
    off_axis = np.abs(offsets @ minor_axis) > 0.5
    return np.asarray(pixels[np.lexsort((np.hypot(*offsets.T), off_axis))[0]])
