"""The gated delta net, one chunk of positions at a time."""
