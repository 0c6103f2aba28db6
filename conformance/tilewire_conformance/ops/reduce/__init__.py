"""Softmax and the norms along rows."""
