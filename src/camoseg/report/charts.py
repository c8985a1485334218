"""Line charts, laid out for the SVG in `assets/parts.html`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

LEFT, RIGHT, TOP, BOTTOM = 44, 384, 10, 190

Series = Sequence[tuple[float, float]]
"""Points whose x runs from 0 to 1."""

_USUAL_TICKS = {0: "0", 0.25: "0.25", 0.5: "0.5", 0.75: "0.75", 1: "1"}


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: dict[str, list[tuple[float, float]]]
    box: tuple[int, int, int, int] = LEFT, RIGHT, TOP, BOTTOM


def chart(
    title: str,
    x_title: str,
    series: Mapping[str, Series],
    x_ticks: Mapping[float, str] | None = None,
) -> Chart:
    """The y axis covers the values, in whole tenths."""
    values = [y for points in series.values() for _, y in points]
    high = min(math.floor(max(values) * 10) + 1, 10)
    low = min(math.floor(min(values) * 10), high - 1)

    def place(x: float, y: float) -> tuple[float, float]:
        height = (y * 10 - low) / (high - low)
        return round(LEFT + x * (RIGHT - LEFT), 1), round(BOTTOM - height * (BOTTOM - TOP), 1)

    tenths = range(high, low - 1, -1 if high - low <= 5 else -2)
    return Chart(
        title,
        x_title,
        [(place(x, 0)[0], label) for x, label in (x_ticks or _USUAL_TICKS).items()],
        [(place(0, tenth / 10)[1], f"{tenth / 10:.1f}") for tenth in tenths],
        {name: [place(*point) for point in points] for name, points in series.items()},
    )
