"""The user's choices of what counts as an object, which need no second look by the network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from camoseg.errors import CamosegError


@dataclass(frozen=True)
class Cut:
    threshold: float = 0.5  # of a pixel's probability
    min_area: int = 0  # of an object, in pixels
    least_presence: float | None = None  # if set, presence decides whether an image has a mask

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise CamosegError(
                f"The threshold is {self.threshold}. Give a probability from 0 to 1."
            )

    def mask(self, probs: NDArray[np.float32], presence: float | None) -> NDArray[np.bool_]:
        """If presence finds an object but no pixel passes, the likeliest place is marked."""
        if self.least_presence is None or presence is None:
            return probs > self.threshold
        if presence < self.least_presence:
            return np.zeros(probs.shape, bool)
        peak = probs.max()
        return np.asarray(probs > (self.threshold if peak > self.threshold else peak / 2))


DEFAULT_CUT = Cut()
