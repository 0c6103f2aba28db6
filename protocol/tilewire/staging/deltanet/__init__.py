"""Staging for the gated delta net: prefill through gdnc and decode through gdn, on one state."""

from tilewire.staging.deltanet.conv import ConvLayer
from tilewire.staging.deltanet.delta import DeltaLayer
from tilewire.staging.deltanet.key_correlation import needs_sub_chunks
from tilewire.staging.deltanet.layer import Programs
from tilewire.staging.deltanet.plan import Plan, Slice, Step, chunks, conv_steps, delta_steps
from tilewire.staging.deltanet.strips import read_strips, upload_strips

__all__ = [
    "ConvLayer",
    "DeltaLayer",
    "Plan",
    "Programs",
    "Slice",
    "Step",
    "chunks",
    "conv_steps",
    "delta_steps",
    "needs_sub_chunks",
    "read_strips",
    "upload_strips",
]
