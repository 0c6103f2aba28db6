"""The main job: headers, vectors, descriptors against oracles, and seeded faults."""
