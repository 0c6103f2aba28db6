"""The embedding lookup. Its kernel is the memory program's."""
