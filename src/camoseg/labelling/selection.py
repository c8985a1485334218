"""Choose the images that stand for the most others."""

import numpy as np
from numpy.typing import NDArray


def most_useful(
    vectors: NDArray[np.float32], needs: NDArray[np.float32], is_done: NDArray[np.bool_], count: int
) -> list[int]:
    """Rows of `vectors`, best first, leaving out those that are done.

    An image is served by the most similar labelled one. Each choice adds the most service, weighted
    by need, so it is typical of what is still lacking, and not an oddity or a twin of another.
    """
    units = vectors - vectors.mean(axis=0)
    units /= np.linalg.norm(units, axis=1, keepdims=True).clip(1e-12)
    similarity = (units @ units.T).clip(0)
    served, is_done = similarity[is_done].max(axis=0, initial=0), is_done.copy()
    chosen: list[int] = []
    while len(chosen) < count and not is_done.all():
        gains = np.maximum(similarity, served) @ needs
        chosen.append(best := int(np.argmax(np.where(is_done, -np.inf, gains))))
        served, is_done[best] = np.maximum(served, similarity[best]), True
    return chosen
