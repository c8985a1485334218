"""Two processes on this machine, started by accelerate, which calls torchrun."""

import json
import os
import socket
import subprocess
import sys

import jobs
import pytest
from made import collection, quality, rows

import camoseg


@pytest.mark.usefixtures("sighted_teacher")
def test_two_processes_divide_the_work_and_match_one(tmp_path, tiny):
    collection(tmp_path, 17, masks=range(6), boxes=range(6, 10))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launcher += ["--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    local = {"CAMOSEG_CACHE": str(tmp_path / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    local["GLOO_SOCKET_IFNAME"] = socket.if_nameindex()[0][1]  # the loopback
    command = [*launcher, jobs.__file__, tmp_path, json.dumps(tiny)]
    subprocess.run(command, env=os.environ | local, check=True, timeout=300)

    first, second = (json.loads((tmp_path / f"done-{n}.json").read_text()) for n in range(2))
    both = {kind: first[kind] + second[kind] for kind in first}
    for kind, written in both.items():
        assert 0.2 < len(first[kind]) / len(written) < 0.8
        assert len(written) == len(set(written))
    assert [len(set(both[kind])) for kind in ("labelled", "predicted", "drawn")] == [44, 17, 4]

    alone = jobs.train(tmp_path, tiny, "auto", "alone")
    assert quality(camoseg.load(tmp_path / "joint-auto")) == pytest.approx(quality(alone), abs=0.05)
    by_two, by_one = (rows(tmp_path / out / "objects.csv") for out in ("joint-found", "found"))
    assert [row["image"] for row in by_two] == [row["image"] for row in by_one]
    assert camoseg.evaluate(tmp_path / "joint-found", tmp_path / "found" / "masks").iou > 0.999

    for rank in range(2):
        weights = json.loads((tmp_path / f"weights-{rank}.json").read_text())
        assert weights == pytest.approx(jobs.regress(tmp_path / "alone.checkpoint"), abs=1e-6)
