"""The top-k op, which selects the largest logits of a row and can count the rest into bins."""
