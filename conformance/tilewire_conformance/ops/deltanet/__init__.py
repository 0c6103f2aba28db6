"""What the two gated delta net ops, gdn and gdnc, share."""
