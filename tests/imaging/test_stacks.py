import numpy as np
import pytest
from made import coco, messages, photo, samples, save
from PIL import Image, TiffImagePlugin

import camoseg
from camoseg.errors import CamosegError
from camoseg.imaging.images import read_image
from camoseg.imaging.stacks import stack_pages
from camoseg.imaging.views import View

PHOTOS, MASKS = zip(*map(photo, range(3)), strict=True)


def stack(path, pages, kinds=(), **options):
    """`kinds` gives each page's NewSubfileType."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TiffImagePlugin.AppendingTiffWriter(path, new=True) as file:
        for page, kind in zip(pages, kinds or [0] * len(pages), strict=True):
            Image.fromarray(page).save(file, "TIFF", tiffinfo={254: kind}, **options)
            file.newFrame()
    return path


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_pages_are_read_in_any_order(tmp_path, options):
    first, *rest = map(Image.fromarray, PHOTOS)
    first.save(tmp_path / "z.tif", save_all=True, append_images=rest, **options)
    pages = stack_pages(tmp_path / "z.tif")
    assert len(pages) == 3
    for number in (2, 0, 1):
        assert np.array_equal(read_image(pages[number]), PHOTOS[number])


def test_thumbnails_and_pyramid_levels_are_not_pages(tmp_path):
    half, corner = PHOTOS[0][::2, ::2], PHOTOS[0][:9, :9]
    for name, pages, kinds in [("a", [PHOTOS[0], half], ()), ("b", [corner, PHOTOS[0]], (1, 0))]:
        path = stack(tmp_path / f"{name}.tif", pages, kinds)
        assert stack_pages(path) == []
        assert np.array_equal(read_image(path), PHOTOS[0])
    path = stack(tmp_path / "c.tif", [PHOTOS[0], corner, PHOTOS[1], corner], (2, 1, 2, 1))
    assert np.array_equal([read_image(page) for page in stack_pages(path)], PHOTOS[:2])


@pytest.mark.parametrize("name", ["masks/z.tif", "masks/z.TIFF", "images/z_mask.tif"])
def test_a_stack_of_masks_pairs_page_by_page(tmp_path, name):
    stack(tmp_path / "images/z.tif", PHOTOS)
    stack(tmp_path / name, MASKS)
    found = samples(tmp_path)
    assert list(found) == [f"images/z.tif/00000{n}" for n in range(3)]
    for sample, pixels, mask in zip(found.values(), PHOTOS, MASKS, strict=True):
        assert np.array_equal(sample.mask(), mask)
        assert np.array_equal(View(sample.image, mask.shape).pixels(), pixels)
    assert len({sample.image.digest for sample in found.values()}) == 3


def test_labels_that_do_not_fit_a_stack_are_named(tmp_path):
    images = stack(tmp_path / "images/z.tif", PHOTOS).parent
    (error,) = messages(images, stack(tmp_path / "short/z.tif", MASKS[:2]))
    assert "has 2 pages but" in error
    (warning,) = messages(images, save(tmp_path / "one/z.png", MASKS[0]), severity="warning")
    assert "labels only the first of the 3 pages" in warning


def test_a_label_names_its_page(tmp_path):
    for name in ("a/z.tif", "b/z.tif", "b/y.tif"):
        stack(tmp_path / "images" / name, PHOTOS)
    boxes = save(tmp_path / "a.json", coco({"b/z.tif/000002.png": [{"bbox": [1, 1, 9, 9]}]}))
    save(tmp_path / "masks/a/z.tif/000001.png", MASKS[1])
    found = samples(tmp_path / "images", [boxes, tmp_path / "masks"])
    kinds = {name: sample.kind for name, sample in found.items() if sample.kind != "unlabelled"}
    assert kinds == {"a/z.tif/000001": "mask", "b/z.tif/000002": "box"}


def test_every_page_is_scored(tmp_path):
    truth = stack(tmp_path / "truth/z.tif", MASKS).parent
    for number, mask in enumerate(MASKS):
        last = save(tmp_path / f"frames/z.tif/00000{number}.png", mask)
    for predictions in (tmp_path / "frames", stack(tmp_path / "stacked/z.tif", MASKS).parent):
        scores = camoseg.evaluate(predictions, truth)
        assert (scores.images, scores["iou"]) == (3, 1)
    last.unlink()
    with pytest.raises(CamosegError, match="has 3 pages but"):
        camoseg.evaluate(tmp_path / "frames", truth)
