import numpy as np
import pytest
from made import samples

import camoseg
from camoseg.labels.masks import IGNORE, OBJECT


@pytest.mark.parametrize(
    ("images", "labels", "counts"),
    [
        ("cvat/images", "cvat/annotations.json", {"mask": 24}),
        ("labelme", None, {"mask": 4, "click": 1}),
        ("labelme-coco", None, {"mask": 3}),
        ("labelme-voc", None, {"mask": 3}),
        ("pascal-voc", None, {"box": 20}),
        ("roboflow-yolo-seg", "roboflow-yolo-seg/data.yaml", {"mask": 35}),
    ],
)
def test_exports_pass(real_data, images, labels, counts):
    exports = real_data / "exports"
    report = camoseg.check(exports / images, labels and exports / labels)
    assert report.ok
    assert {kind: count for kind, count in report.labels.items() if count} == counts


@pytest.mark.parametrize("classes", [None, "person"])
def test_labelmes_three_forms_agree(real_data, classes):
    folders = ("labelme/instance_segmentation", "labelme-coco", "labelme-voc")
    forms = [
        samples(real_data / "exports" / folder, classes=classes).values() for folder in folders
    ]
    for same in zip(*forms, strict=True):
        masks = np.stack([sample.mask() for sample in same])
        judged = masks[:, (masks != IGNORE).all(axis=0)] == OBJECT
        assert judged.all(axis=0).sum() >= 0.95 * judged.any(axis=0).sum()
