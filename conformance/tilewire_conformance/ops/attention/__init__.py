"""Causal attention. One descriptor covers one KV head, with the query heads that share it."""
