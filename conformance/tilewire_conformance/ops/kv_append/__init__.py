"""Appending rows to a KV cache. Its kernel is the memory program's."""
