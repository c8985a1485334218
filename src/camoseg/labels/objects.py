"""The separate objects of one image, and their classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.geometry import regions


@dataclass(frozen=True, eq=False)
class Objects:
    """Objects may touch or come in pieces, but each pixel belongs to at most one."""

    numbers: NDArray[np.int32]  # (H, W): 0 outside every object, and n inside the nth
    classes: tuple[str | None, ...]  # of each object in turn; None where no class is known

    @classmethod
    def of_regions(cls, mask: NDArray[np.bool_], class_name: str | None = None) -> "Objects":
        """Each connected region of a mask as one object."""
        numbers, windows = regions(mask)
        return cls(numbers, (class_name,) * len(windows))

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def mask(self) -> NDArray[np.bool_]:
        return self.numbers > 0
