"""gdn at upstream's older revisions. No field moved: each revision only gave a flag its meaning.

An older kernel ignores a later flag, so here setting one breaks a hazard rule.
"""

from tilewire.families.gdn.blocks import Conv, Delta
from tilewire.families.gdn.family import gdn_family
from tilewire.layout import Rules

_d9105a9 = Rules()


@_d9105a9.hazard("Clear decay_swap, or run a kernel from revision b914f64 or later.")
def revision_has_decay_swap(b: Conv | Delta) -> bool:
    """DECAY_SWAP is clear. A kernel of this revision would ignore it."""
    return b.decay_swap == 0


_56bc343 = Rules(_d9105a9)


@_56bc343.hazard("Clear state_round, or run a kernel from revision d9105a9 or later.")
def revision_has_state_round(b: Conv | Delta) -> bool:
    """STATE_ROUND is clear. A kernel of this revision would ignore it."""
    return b.state_round == 0


_d1d2baf = Rules(_56bc343)


@_d1d2baf.hazard("Use row_count, or run a kernel from revision 56bc343 or later.")
def revision_has_row_batch(b: Conv | Delta) -> bool:
    """There is no row batch. A kernel of this revision would run only the first row."""
    return b.batch_rows == 0


_c12c377 = Rules(_d1d2baf)


@_c12c377.hazard("Widen the input first, or run a kernel from revision d1d2baf or later.")
def revision_has_bf16_input(b: Conv | Delta) -> bool:
    """The input is not bf16. A kernel of this revision would read it as fp32."""
    return b.bf16_input == 0


AT_C12C377 = gdn_family("gdn@c12c377", _c12c377)
AT_D1D2BAF = gdn_family("gdn@d1d2baf", _d1d2baf)
AT_56BC343 = gdn_family("gdn@56bc343", _56bc343)
AT_D9105A9 = gdn_family("gdn@d9105a9", _d9105a9)
