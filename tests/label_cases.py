"""One scene in every format: a drawn frog, a boxed leaf and, where the format has them, a click."""

import json

from made import coco, rectangle

OUTLINE = [[8, 6], [24, 6], [24, 12], [16, 12], [16, 24], [8, 24]]
DRAWN = rectangle(8, 6, 24, 12) | rectangle(8, 6, 16, 24)
BOX = (32, 12, 48, 36)
CLICK = (56, 42)

_FLAT = [value for point in OUTLINE for value in point]
_SHARES = " ".join(f"{x / 64} {y / 48}" for x, y in OUTLINE)
_POINTS = ";".join(f"{x},{y}" for x, y in OUTLINE)


def studio(*results, image="/data/upload/3/0a1b2c3d-frog.png"):
    sized = [
        {"original_width": 64, "original_height": 48, "type": k, "value": v} for k, v in results
    ]
    return [{"data": {"image": image}, "annotations": [{"result": sized}]}]


def labelme(*shapes):
    listed = [dict(zip(("label", "shape_type", "points", "mask"), s, strict=False)) for s in shapes]
    return {
        "imagePath": "..\\images\\frog.png",
        "imageHeight": 48,
        "imageWidth": 64,
        "shapes": listed,
    }


def cvat(body, name="frog.png"):
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n'
        f'<image id="0" name="{name}" width="64" height="48">\n{body}\n</image>\n</annotations>\n'
    )


def _json(document):
    return json.dumps(document, indent=1)


# name: (the label file, its text, what it holds)
CASES = {
    "coco": (
        "all.json",
        _json(
            coco(
                {
                    "frog.png": [
                        {"segmentation": [_FLAT], "bbox": [8, 6, 16, 18]},
                        {"segmentation": [], "bbox": [32, 12, 16, 24], "category_id": 2},
                    ]
                }
            )
        ),
        {"mask", "box"},
    ),
    "yolo": ("frog.txt", f"0 {_SHARES}\n1 0.625 0.5 0.25 0.5\n", {"mask", "box"}),
    "voc": (
        "frog.xml",
        "<annotation>\n<filename>old-name.png</filename>\n"
        "<size><width>64</width><height>48</height></size>\n<object><name>leaf</name>\n"
        "<bndbox><xmin>32</xmin><ymin>12.0</ymin><xmax>48</xmax><ymax>36</ymax></bndbox>\n"
        "</object>\n</annotation>\n",
        {"box"},
    ),
    "labelme": (
        "frog.json",
        _json(
            labelme(
                ("frog", "polygon", OUTLINE),
                ("leaf", "rectangle", [[48, 36], [32, 12]]),
                ("frog", "point", [CLICK]),
            )
        ),
        {"mask", "box", "click"},
    ),
    "cvat": (
        "annotations.xml",
        cvat(
            f'<polygon label="frog" points="{_POINTS}"/>\n'
            '<box label="leaf" xtl="32" ytl="12" xbr="48" ybr="36"/>\n'
            '<points label="frog" points="56,42"/>'
        ),
        {"mask", "box", "click"},
    ),
    "label-studio": (
        "export.json",
        _json(
            studio(
                (
                    "polygonlabels",
                    {
                        "points": [[x / 0.64, y / 0.48] for x, y in OUTLINE],
                        "polygonlabels": ["frog"],
                    },
                ),
                (
                    "rectanglelabels",
                    {"x": 50, "y": 25, "width": 25, "height": 50, "rectanglelabels": ["leaf"]},
                ),
                ("keypointlabels", {"x": 87.5, "y": 87.5, "keypointlabels": ["frog"]}),
            )
        ),
        {"mask", "box", "click"},
    ),
    "megadetector": (
        "results.json",
        _json(
            {
                "detection_categories": {"1": "leaf"},
                "images": [
                    {
                        "file": "frog.png",
                        "detections": [
                            {"category": "1", "conf": 0.9, "bbox": [0.5, 0.25, 0.25, 0.5]},
                            {"category": "1", "conf": 0.05, "bbox": [0, 0, 0.2, 0.2]},
                        ],
                    }
                ],
            }
        ),
        {"box"},
    ),
    "megadetector-list": (
        "results.json",
        _json(
            [
                {
                    "file": "images/frog.png",
                    "detections": [{"category": "leaf", "confidence": 0.9, "bbox": BOX}],
                }
            ]
        ),
        {"box"},
    ),
}
