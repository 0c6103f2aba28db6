"""gdnc: the gated delta net in chunks of positions, for prefill. `ops.deltanet` has the terms."""
