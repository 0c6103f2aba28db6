"""gdn: the gated delta net, one position at a time, for decode. `ops.deltanet` has the terms."""
