"""Whole jobs on a GPU. Each student's own passes are in the networks' contract."""

import jobs
import numpy as np
import pytest
import torch
from made import collection, photo

import camoseg

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.usefixtures("sighted_teacher")
@pytest.mark.parametrize("recipe", ["auto", "st-sam", "fcl-cod"])
def test_a_model_trained_in_mixed_precision_predicts_alike_on_the_cpu(tmp_path, tiny, recipe):
    collection(tmp_path, 12, masks=range(4), boxes=range(4, 8))
    on_gpu = jobs.train(tmp_path, tiny | {"precision": "auto"}, recipe, "run")
    on_cpu = camoseg.load(tmp_path / "run", device="cpu", precision="float32")
    assert on_gpu.hardware.device.type == "cuda"
    first, second = (model.predict(photo(50)[0]).probs for model in (on_gpu, on_cpu))
    assert np.abs(first - second).mean() < 0.02
