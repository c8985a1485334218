"""The colour of each class, wherever objects are shown or saved in colour."""

import colorsys

Colour = tuple[int, int, int]

# Magenta comes first, since it is rare in nature.
_FIRST = ((255, 40, 200), (0, 220, 255), (255, 215, 0), (255, 100, 20), (120, 255, 90))
_HUE_STEP = 0.381966  # the golden angle, which keeps successive hues far apart


def class_colour(class_id: int) -> Colour:
    """`class_id` counts from 0."""
    if class_id < len(_FIRST):
        return _FIRST[class_id]
    hue = (0.68 + (class_id - len(_FIRST)) * _HUE_STEP) % 1
    red, green, blue = (round(part) for part in colorsys.hsv_to_rgb(hue, 0.55, 255))
    return red, green, blue


def css_colour(class_id: int) -> str:
    return f"#{bytes(class_colour(class_id)).hex()}"
