"""The gate op, which computes DELTA's decays and betas from their projections, in integers."""

WRONG_GATE = "wrong-gate"
"""The kind of finding for a gate that the device makes, and that is known to come out wrong."""
