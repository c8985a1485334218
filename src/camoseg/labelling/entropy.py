"""How unsure a predicted map is, as ST-SAM measures it (Eqs. 1-6). Maps are (H, W) in [0, 1]."""

import numpy as np
from scipy import ndimage

from camoseg.labelling.doubt import Probs


def binary_entropy(probs: Probs) -> Probs:
    """In nats (Eqs. 2 and 3)."""
    probs = probs.clip(0, 1)
    return np.asarray(-probs * np.log(probs + 1e-8) - (1 - probs) * np.log(1 - probs + 1e-8))


def local_entropy(probs: Probs, window: int) -> Probs:
    """The entropy of the mean over each pixel's neighbourhood (Eqs. 1 and 2)."""
    return binary_entropy(ndimage.uniform_filter(probs, window))


def uncertain_share(probs: Probs, window: int) -> float:
    """The share of pixels whose local entropy is over half the map's global entropy (Eq. 4)."""
    overall = binary_entropy(probs.mean(keepdims=True))  # Eq. 3
    return float(np.mean(local_entropy(probs, window) > overall / 2))


def entropy_map(probs: Probs, window: int) -> Probs:
    """Local entropy, smoothed and stretched to span 0-1, as the authors' release has it."""
    return _stretched(ndimage.gaussian_filter(local_entropy(probs, window), sigma=1))


def entropy_weighted(probs: Probs, window: int, decay: float) -> Probs:
    """Lower the map by up to half where it is unsure (Eq. 6), and stretch it again.

    A map without an object is not stretched, which would make one out of its noise.
    """
    weighted = (probs * (0.5 + 0.5 * (1 - entropy_map(probs, window)) ** decay)).astype(np.float32)
    has_contrast = probs.max() > 0.5 >= probs.min()
    return _stretched(weighted) if has_contrast else weighted


def _stretched(values: Probs) -> Probs:
    return np.asarray((values - values.min()) / (np.ptp(values) + 1e-8))
