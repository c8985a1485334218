"""Whether a video's frame shows anything that an earlier frame did not."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# For squares of each side in pixels, the most that noise may move their mean, in grey levels. No
# mean over the whole frame is used, as a small animal would not move it.
_NOISE = {1: 8, 4: 4, 16: 2}
_USUAL_SPREAD = 32  # grey levels; in a dimmer or flatter frame, the limits shrink in proportion


def has_changed(before: NDArray[np.uint8], now: NDArray[np.uint8]) -> bool:
    """Whether two HWC pictures differ anywhere, in any colour, by more than faint noise."""
    if before.shape != now.shape:
        return True
    if (np.maximum(before, now) - np.minimum(before, now)).max() > _NOISE[1]:
        return True
    share = min(float(before[::4, ::4].std(axis=(0, 1)).max()) / _USUAL_SPREAD, 1)
    for colour in range(now.shape[2]):
        moves = Image.fromarray(np.subtract(now[..., colour], before[..., colour], dtype="f"))
        for side, most in _NOISE.items():
            if np.abs(np.asarray(moves.reduce(side))).max() > share * most:
                return True
    return False
