"""What the judges of gdnc and gdn can tell about gates that a host has computed itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire_conformance.models.execution import Execution

_LARGEST_DECAY = 1 + 2.0**-10
"""A decay that is recovered as a quotient of two products may come out slightly above 1."""


def check_host_decays(run: Execution, decays: NDArray[Any], words: NDArray[Any]) -> None:
    """Report a decay outside 0..1, such as its logarithm, or one from an A of the wrong sign.

    `decays` is [row, owned head], and `words` has the index of each in the operand `gates`.
    """
    run.take_on_trust("that the host's decays and betas are the model's own")
    is_outside = (decays < 0) | (decays > _LARGEST_DECAY)
    if is_outside.any():
        row, head = np.argwhere(is_outside)[0]
        cause = (
            f"the decay of head {run.block.first_owned_head + head} in the descriptor's row {row} "
            f"is {decays[row, head]:.9g}, and must be from 0 to 1: exp(A softplus(alpha + dt)) "
            "with a negative A, and not its logarithm"
        )
        run.wrong_operand(run.operand("gates"), 4 * int(words[row, head]), cause)
