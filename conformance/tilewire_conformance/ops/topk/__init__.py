"""Selecting the largest logits."""
