"""A program that calls camoseg finds its own settings and random generators as it left them."""

import os
import random
from unittest.mock import Mock

import jobs
import numpy as np
import pytest
import torch
from accelerate import PartialState
from huggingface_hub import utils as hub_utils
from made import collection
from transformers.utils import logging

import camoseg
from camoseg.inference.onnx_check import run_onnx
from camoseg.training.tracking import tensorboard_log


def host_state():
    return {
        "environment": dict(os.environ),
        "torch": torch.get_rng_state().tolist(),
        "python": random.getstate(),
        "numpy": np.random.get_state()[1].tolist(),  # noqa: NPY002
        "threads": torch.get_num_threads(),
        "transformers": (logging.get_verbosity(), logging.is_progress_bar_enabled()),
        "hub's bars": hub_utils.are_progress_bars_disabled(),
        "accelerate": dict(PartialState._shared_state),
        "process group": torch.distributed.is_initialized(),
    }


@pytest.mark.usefixtures("sighted_teacher")
def test_one_process_of_a_hosts_job_works_alone_and_changes_nothing(
    run, tiny, tmp_path, monkeypatch
):
    for name, value in {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.distributed, "init_process_group", Mock(side_effect=AssertionError))
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seed_gpus := Mock())
    collection(tmp_path, 3, masks=[0], boxes=[1, 2])
    with hub_utils.disable_progress_bars():
        before = host_state()
        jobs.train(tmp_path, tiny, "fcl-cod", "run")
        with tensorboard_log(tmp_path / "curves", wanted=True) as log:
            log("loss", 1.0, 0)
        assert jobs.predict(tmp_path, run, "found").with_objects == 3
        with pytest.raises(camoseg.CamosegError, match="ONNX Runtime cannot run"):
            run_onnx(tmp_path / "absent.onnx", [])
        assert host_state() == before
    seed_gpus.assert_not_called()
