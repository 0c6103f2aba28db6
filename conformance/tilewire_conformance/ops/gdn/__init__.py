"""The gated delta net, one position at a time."""
