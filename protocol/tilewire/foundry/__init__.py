"""Foundry's resident queue as a protocol: ring decoding and hang diagnosis."""
