"""`tilewire conform`: checks headers, vectors, descriptors against oracles, and seeded faults."""
