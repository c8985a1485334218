"""Synthetic camouflage: a creature with its background's colours but a different texture."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

Field = NDArray[np.float64]

_GROUNDS = (  # dark, middle and light colours of leaf litter, moss, sand, granite and reef
    ((48, 32, 20), (132, 92, 48), (206, 170, 112)),
    ((22, 40, 18), (78, 112, 46), (172, 190, 104)),
    ((116, 92, 62), (190, 164, 120), (236, 220, 184)),
    ((40, 42, 44), (122, 122, 116), (208, 206, 196)),
    ((24, 52, 60), (84, 130, 118), (204, 196, 156)),
)


def scene(seed: int, size: int = 448) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """HWC pixels and their mask. Object and ground have the same distribution of colours."""
    random = np.random.default_rng(seed)
    mask = _creature(random, size)
    grain, angle = random.uniform(0.006, 0.014) * size, random.uniform(0, np.pi)
    ground = _texture(random, size, grain, random.uniform(1, 1.8), angle)
    change = random.uniform(1.2, 1.6) ** random.choice((-1, 1))
    coat = _texture(
        random, size, grain * change, random.uniform(1.3, 2), angle + random.uniform(0.7, 2.4)
    )
    tone = special.ndtr(np.where(mask, coat, ground))
    colours = np.array(_GROUNDS[random.integers(len(_GROUNDS))]) + random.normal(0, 8, (3, 3))
    pixels = np.dstack([np.interp(tone, (0, 0.5, 1), channel) for channel in colours.T])
    light = 1 + 0.12 * _texture(random, size, size / 8, 1, 0)
    return (pixels * light[..., None] + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(
        np.uint8
    ), mask


def _texture(
    random: np.random.Generator, size: int, grain: float, stretch: float, angle: float
) -> Field:
    """Noise of unit variance, in blotches about `grain` pixels wide, stretched along `angle`."""
    y, x = np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    frequency = np.hypot(along * stretch, across / stretch) * 2 * np.pi * grain
    spectrum = (
        np.fft.rfft2(random.standard_normal((size, size))) * frequency / (1 + frequency**2) ** 1.75
    )
    field = np.fft.irfft2(spectrum, (size, size))
    return np.asarray(field / field.std())


def _creature(random: np.random.Generator, size: int) -> NDArray[np.bool_]:
    """The mask of a lobed, bilaterally symmetric body at a random place and angle."""
    centre_y, centre_x = random.uniform(0.3, 0.7, 2)
    y, x = np.mgrid[:size, :size] / size
    around = np.arctan2(y - centre_y, x - centre_x) - random.uniform(0, 2 * np.pi)
    lobes = sum(random.uniform(-0.5, 0.5) / count * np.cos(count * around) for count in range(2, 7))
    return np.asarray(
        np.hypot(y - centre_y, x - centre_x) < random.uniform(0.15, 0.25) * (1 + lobes)
    )
