"""A small hybrid language model that runs as descriptors, from token ids to sampled tokens."""
