"""The commands that read or write C: one module each, found through entry points."""
