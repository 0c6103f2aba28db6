"""The conformance package's commands, one module each. They are found through entry points."""
