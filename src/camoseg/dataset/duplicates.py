"""Find copies and bursts of near-identical frames, in time close to linear."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from camoseg.dataset.renaming import augmented_from
from camoseg.imaging.images import THUMBNAIL_SIDE, ImageFile, read_image
from camoseg.labels.sample import Sample
from camoseg.storage.problems import Problems

# Near-duplicates' thumbnails correlate above these, as they are and as second differences. The
# first test alone would join all the frames from one endoscope, which share a dark rim.
_SAME_LAYOUT, _SAME_DETAIL = 0.97, 0.6
_ORDERINGS, _HASH_BITS, _NEIGHBOURS = 24, 32, 4


def duplicate_groups(images: Sequence[ImageFile]) -> list[int]:
    """For each image, the lowest index in its group of linked near-duplicates."""
    parent = list(range(len(images)))

    def first(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    firsts: dict[object, int] = {}
    pairs = {
        (firsts.setdefault(key, index), index)
        for index, image in enumerate(images)
        for key in (image.digest, augmented_from(image.path))
        if key
    }
    pixels = np.frombuffer(b"".join(image.thumbnail for image in images), np.uint8)
    thumbnails = pixels.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE).astype(np.float32)
    for pair in pairs | _alike_pairs(thumbnails) | _alike_pairs(_turned_alike(thumbnails)):
        low, high = sorted(map(first, pair))
        parent[high] = low
    return [first(index) for index in range(len(images))]


def warn_of_conflicts(samples: Sequence[Sample], problems: Problems) -> None:
    """Warn of each copy of a photo that a person labelled differently from an earlier copy."""
    by_thumbnail: dict[tuple[bytes, tuple[int, int]], list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.kind not in ("unlabelled", "model"):
            by_thumbnail[sample.image.thumbnail, sample.image.size_hw].append(sample)
    for alike in by_thumbnail.values():
        if len({(sample.kind, sample.label_digest) for sample in alike}) == 1:
            continue
        originals: dict[bytes, Sample] = {}
        for sample in alike:  # copies may differ in their metadata, so the pixels are compared
            pixels = hashlib.sha256(read_image(sample.image.path).tobytes()).digest()
            original = originals.setdefault(pixels, sample)
            if original is not sample and _disagree(original, sample):
                problems.warn(
                    sample.image.path,
                    f"is identical to {original.image.path}, but has a different label or mask. "
                    "Keep only the copy whose labels are right.",
                )


def _disagree(first: Sample, second: Sample) -> bool:
    """A box on one copy and a mask on the other may describe the same object."""
    is_comparable = first.kind == second.kind or "empty" in (first.kind, second.kind)
    return is_comparable and not np.array_equal(first.marked(), second.marked())


def _turned_alike(thumbnails: NDArray[np.float32]) -> NDArray[np.float32]:
    """Flip each so that it brightens to the right and, by less, downwards.

    A picture's mirror images and quarter turns then coincide.
    """
    ramp = np.linspace(-1, 1, THUMBNAIL_SIDE)
    down, across = ((thumbnails.sum(axis) @ ramp)[:, None, None] for axis in (2, 1))
    thumbnails = np.where(down < 0, thumbnails[:, ::-1], thumbnails)
    thumbnails = np.where(across < 0, thumbnails[:, :, ::-1], thumbnails)
    return np.where(abs(down) > abs(across), thumbnails.mT, thumbnails)


def _alike_pairs(thumbnails: NDArray[np.float32]) -> set[tuple[int, int]]:
    """Pairs of near-duplicates, among the neighbours after sorting by random-hyperplane hashes."""
    if not len(thumbnails):
        return set()
    layouts = _unit(thumbnails)
    details = _unit(np.diff(np.diff(thumbnails, axis=1), axis=2))
    random = np.random.default_rng(0)
    pairs: set[tuple[int, int]] = set()
    for ordering in range(_ORDERINGS):
        vectors = details if ordering % 2 else layouts
        planes = random.standard_normal((vectors.shape[1], _HASH_BITS), np.float32)
        order = np.packbits(vectors @ planes > 0, axis=1).view(">u4").ravel().argsort(kind="stable")
        ordered = layouts[order]
        for gap in range(1, _NEIGHBOURS + 1):
            near = np.flatnonzero(np.vecdot(ordered[:-gap], ordered[gap:]) > _SAME_LAYOUT)
            first, second = order[near], order[near + gap]
            alike = np.vecdot(details[first], details[second]) > _SAME_DETAIL
            pairs.update(zip(first[alike].tolist(), second[alike].tolist(), strict=True))
    return pairs


def _unit(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    """Flat, centred and of length 1, so that a dot product is a correlation."""
    vectors = maps.reshape(len(maps), -1) - maps.mean(axis=(1, 2))[:, None]
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6))
