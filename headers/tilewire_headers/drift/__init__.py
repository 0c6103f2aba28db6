"""Drift in any C header, with no schema: snapshots, locks, differences and pairs."""

LOCK_SUFFIX = ".lock"
