"""The device model, its oracles, and the suite that holds implementations to both."""
