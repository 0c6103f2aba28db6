"""Elementwise functions of tiles."""
