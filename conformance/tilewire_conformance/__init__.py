"""The device model, its oracles, and the conformance suite that tests other implementations."""
