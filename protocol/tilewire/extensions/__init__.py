"""Families of tilewire's own design, which only the device model runs.

They are registered by entry point, as a user's families would be.
"""
