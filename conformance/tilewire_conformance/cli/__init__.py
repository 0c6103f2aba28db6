"""The commands that execute descriptors: one module each, found through entry points."""
