import pytest
from made import collection

import camoseg


@pytest.fixture(scope="session")
def settings(tiny):
    """The tiny SAM draws noise, so training does without it."""
    return tiny | {"self_training.rounds": 0, "student.size": 112}


@pytest.fixture
def images(tmp_path):
    return collection(tmp_path, 4) / "images"


@pytest.fixture
def sitting(images, tmp_path, settings, sighted_teacher):
    """Opens an `Annotator` on `images`, with its labels in the folder `labels`."""

    def opened(photos=images, labels=None, **options):
        options = {"out": tmp_path / "labels", "settings": settings} | options
        return camoseg.Annotator(photos, labels, **options)

    return opened
