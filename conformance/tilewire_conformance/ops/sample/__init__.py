"""Drawing a token from the selected logits."""
