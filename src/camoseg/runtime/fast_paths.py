"""Check a fast path against the stock code that it replaces.

Fast paths use the internals of torch and transformers, which any release may change.
"""

from collections.abc import Callable
from importlib.metadata import version

import torch
from torch import Tensor

from camoseg.errors import is_out_of_memory
from camoseg.progress import say
from camoseg.runtime.randomness import seeded


def agrees_with_stock(
    name: str, library: str, trial: Callable[[], tuple[Tensor, Tensor]], tolerance: float
) -> bool:
    """Whether the fast path works. If it does not, warn that the stock code will be used.

    `trial` returns the fast and the stock output for one small input, which it may draw at random.
    `tolerance` is the largest relative error allowed.
    """
    try:
        with seeded(0), torch.no_grad(), torch.autocast("cpu", enabled=False):
            fast, stock = trial()
        error = float((fast.float() - stock).norm() / stock.norm())
        if fast.shape == stock.shape and error <= tolerance:
            return True
        cause = f"a relative error of {error:.2g}"
    except Exception as failure:  # changed internals can fail in any way
        if is_out_of_memory(failure):
            raise
        cause = f"{type(failure).__name__}: {failure}".partition("\n")[0]
    say(
        f"Warning: {name} does not work with {library} {version(library)} ({cause}). "
        "Using the slower stock code. Upgrading camoseg may restore the speed."
    )
    return False
