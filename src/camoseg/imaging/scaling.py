"""Scale deep images, which have more than 8 bits a channel, to the 8 bits that networks take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# What cameras and GIS software write where they have no measurement. So is any huge float.
_NO_DATA = (0, -999, -9999, -99999, 9999, 4095, 16383, -32768, -32767, 32767, 65535)
_HUGE = 2**31 - 1
_SAMPLED = 250_000  # pixels, for the percentiles


@dataclass(frozen=True, slots=True)
class ValueRange:
    """The values that a deep image uses, without its no-data values and its hot or dead pixels."""

    low: float
    median: float
    high: float
    is_float: bool

    @property
    def is_narrow(self) -> bool:
        """Whether the values use little of their bit depth, as a thermal camera's do."""
        black, white = _bit_window(self.low, self.high, self.is_float)
        span = self.high - self.low
        has_shadows = self.low - black < span / 2  # as a dim photograph has
        return span < (white - black) * (0.25 if has_shadows else 0.5)


@dataclass(frozen=True, slots=True)
class Scaling:
    """The rule that chooses black and white for a deep image. A model stores its own.

    With `range`, a narrow band of values is stretched from black to white, and other images keep
    the scale of their bit depth. With `bits`, every image is scaled by its bit depth alone.
    """

    rule: Literal["range", "bits"] = "range"
    # A band narrower than `least_span` is not stretched in full, or the noise of a blank frame
    # would get an object's contrast. Its median is put at `median_level`, from 0 (black) to 1.
    least_span: float = 0
    median_level: float = 0.5
    is_float: bool = False  # of the images that gave `least_span`; other images have other units

    @classmethod
    def fitted(cls, with_objects: Sequence[ValueRange]) -> "Scaling":
        """The rule under which no frame is stretched more than a faint image of an object is."""
        if not with_objects:
            return cls()
        is_float = 2 * sum(used.is_float for used in with_objects) > len(with_objects)
        alike = [used for used in with_objects if used.is_float == is_float]
        black, white = np.array([cls().window(used) for used in alike]).T
        levels = (np.array([used.median for used in alike]) - black) / (white - black)
        faint = np.quantile(white - black, 0.1, method="lower")
        return cls("range", float(faint), float(np.median(levels)), is_float)

    def window(self, used: ValueRange) -> tuple[float, float]:
        """The values that become black and white under the rule `range`."""
        least_span = self.least_span if used.is_float == self.is_float else 0
        span = max(used.high - used.low, least_span)
        if not (used.is_narrow and span):
            return _bit_window(used.low, used.high, used.is_float)
        black = min(max(used.median - self.median_level * span, used.high - span), used.low)
        return black, black + span

    def to_8_bits(self, pixels: NDArray[Any]) -> NDArray[np.uint8]:
        """(H, W) or (H, W, 3), of any type. Under `range`, pixels without data become black."""
        if self.rule == "bits":
            values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
            black, white = _bit_window(values.min(), values.max(), pixels.dtype.kind == "f")
        else:
            used, has_data = measure(pixels)
            black, white = self.window(used)
            values = np.where(has_data, _as_floats(pixels), black)
        values -= black
        values *= 255 / (white - black)
        return values.round().clip(0, 255).astype(np.uint8)


DEFAULT_SCALING = Scaling()


def measure(pixels: NDArray[Any]) -> tuple[ValueRange, NDArray[np.bool_]]:
    """The range that a deep image uses, and which of its pixels hold data."""
    values, is_float = _as_floats(pixels), pixels.dtype.kind == "f"
    has_data = np.abs(values) < _HUGE  # false for NaN too
    if not has_data.any():
        return ValueRange(0, 0, 0, is_float), has_data
    # A usual no-data value counts as data only if it lies near the other values.
    is_suspect = np.isin(values, _NO_DATA)
    if is_suspect.any() and (others := has_data & ~is_suspect).any():
        rest = ValueRange(*_without_outliers(values, others), is_float)
        if span := rest.high - rest.low:
            top = rest.high + span * (0.5 if rest.is_narrow else 2)  # photographs have highlights
            has_data &= ~is_suspect | ((values >= rest.low - span / 2) & (values <= top))
    return ValueRange(*_without_outliers(values, has_data), is_float), has_data


def _without_outliers(values: NDArray[Any], valid: NDArray[np.bool_]) -> tuple[float, float, float]:
    """The lowest, median and highest valid value, ignoring far values that fill no 3x3 block.

    Percentiles alone would also discard a small warm animal in a large frame.
    """
    data = values[valid]
    low, median, high = np.percentile(data[:: len(data) // _SAMPLED + 1], (1, 50, 99)).tolist()
    if min(values.shape[:2]) >= 3:
        filled = np.where(valid, values, median)
        low = min(low, float(_over_blocks(np.maximum, filled).min()))
        high = max(high, float(_over_blocks(np.minimum, filled).max()))
    if reach := (high - low) / 2:
        data = data[(data >= low - reach) & (data <= high + reach)]
    return float(data.min()), median, float(data.max())


def _over_blocks(pick: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
    """The minimum or maximum of each 3x3 block."""
    rows = pick(pick(values[:-2], values[1:-1]), values[2:])
    return np.asarray(pick(pick(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:]))


def _bit_window(low: float, high: float, is_float: bool) -> tuple[float, float]:
    """White is the top of the fewest bits that hold the values: 4095 for 12-bit data."""
    black = min(float(low), 0)
    peak = float(high) - black
    return black, black + (1 if is_float and peak <= 1 else 2 ** max(int(peak).bit_length(), 8) - 1)


def _as_floats(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)
