"""Choose the images to label next, by greedy facility location."""

import numpy as np
from numpy.typing import NDArray


def most_useful(
    vectors: NDArray[np.float32], needs: NDArray[np.float32], is_done: NDArray[np.bool_], count: int
) -> list[int]:
    """The indices of up to `count` images to label, best first.

    vectors: (N, D) features. needs: (N,) weights. is_done: (N,), true for labelled images.
    An image's coverage is its cosine similarity to the nearest labelled image. Each choice adds
    the most weighted coverage, which favours typical images over outliers and duplicates.
    """
    similarity = _similarities(vectors)
    coverage, is_done = similarity[is_done].max(axis=0, initial=0), is_done.copy()
    chosen: list[int] = []
    while len(chosen) < count and not is_done.all():
        gains = np.maximum(similarity, coverage) @ needs
        chosen.append(best := int(np.argmax(np.where(is_done, -np.inf, gains))))
        coverage, is_done[best] = np.maximum(coverage, similarity[best]), True
    return chosen


def followers(
    vectors: NDArray[np.float32], is_done: NDArray[np.bool_], chosen: list[int]
) -> list[int]:
    """For each chosen image, how many others have it as their nearest labelled or chosen image."""
    leaders = np.array([*np.flatnonzero(is_done), *chosen])
    similarity = np.delete(_similarities(vectors)[leaders], leaders, axis=1)
    nearest = leaders[similarity.argmax(axis=0)][similarity.max(axis=0) > 0]
    return [int(np.count_nonzero(nearest == index)) for index in chosen]


def _similarities(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    units = vectors - vectors.mean(axis=0)
    units /= np.linalg.norm(units, axis=1, keepdims=True).clip(1e-12)
    return np.asarray((units @ units.T).clip(0))
