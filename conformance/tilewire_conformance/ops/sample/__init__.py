"""The sample op, which draws a token from the logits that top-k has selected."""
