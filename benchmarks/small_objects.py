"""Train with the defaults on generated 4,000 px scenes of 30 px beetles, and count those found.

Usage: small_objects.py OUT
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import camoseg
from camoseg.imaging.geometry import mask_iou, regions
from camoseg.imaging.scenes import scene
from camoseg.labels.masks import write_mask

TRAINED, TESTED, OBJECTS, SIDE = 5, 3, 12, 30
ROWS, COLUMNS, PATCH = 6, 8, 500


def wide_scene(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A patchwork of grounds. A beetle has its ground's mean colour, a dark rim and a seam."""
    random = np.random.default_rng(seed)
    patches = [scene(seed * 100 + number, PATCH)[0] for number in range(ROWS * COLUMNS)]
    pixels = np.vstack([np.hstack(patches[row::ROWS]) for row in range(ROWS)])
    mask = np.zeros(pixels.shape[:2], bool)
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    for top, left in random.integers(0, np.subtract(mask.shape, SIDE), (OBJECTS, 2)):
        angle, place = random.uniform(0, np.pi), np.s_[top : top + SIDE, left : left + SIDE]
        across = x * np.cos(angle) + y * np.sin(angle)
        radius = np.hypot(across / 0.7, y * np.cos(angle) - x * np.sin(angle))
        shade = (1.15 - 0.6 * radius**2) * np.where(np.abs(across) < 0.06, 0.6, 1)
        body = shade[..., None] * pixels[place].mean(axis=(0, 1))
        pixels[place][radius < 1] = body[radius < 1].clip(0, 255)
        mask[place] |= radius < 1
    return pixels, mask


def matches(truth: np.ndarray, found: np.ndarray) -> tuple[int, int, int]:
    """How many objects there are, how many were found at an IoU of a half, and how many false."""
    (true_of, windows), (found_of, found_windows) = regions(truth), regions(found)
    hits = 0
    for number, window in enumerate(windows, 1):
        candidates = set(found_of[window].ravel()) - {0}
        hits += any(mask_iou(true_of == number, found_of == other) >= 0.5 for other in candidates)
    return len(windows), hits, len(found_windows) - hits


def main(out: Path) -> None:
    (out / "train/images").mkdir(parents=True, exist_ok=True)
    for seed in range(TRAINED):
        pixels, mask = wide_scene(seed)
        Image.fromarray(pixels).save(out / f"train/images/{seed}.jpg", quality=92)
        write_mask(out / f"train/masks/{seed}.png", mask, marked=False)
    segmenter = camoseg.train(out / "train", out=out / "run")
    scenes = map(wide_scene, range(TRAINED, TRAINED + TESTED))
    counts = [matches(mask, segmenter.predict(pixels).mask) for pixels, mask in scenes]
    objects, hits, false = np.sum(counts, axis=0)
    print(f"Found {hits} of {objects} objects, and {false} false ones in {TESTED} scenes.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
