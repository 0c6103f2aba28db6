"""The conformance suite: cases, seeded faults, vectors, testees and reports."""
