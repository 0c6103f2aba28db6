"""Replay queue traffic into other cores, on the puller."""
