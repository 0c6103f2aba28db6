"""Causal attention over one KV head."""
