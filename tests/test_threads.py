import sys
from functools import partial

import pytest
import torch

from camoseg.threads import prefetch


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
def test_workers_compute_alone_and_leave_the_caller_its_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    assert set(prefetch(lambda _: torch.get_num_threads(), range(8))) == {1}
    assert torch.get_num_threads() == 2
