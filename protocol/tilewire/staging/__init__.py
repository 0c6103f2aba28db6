"""Tensors to memory images and descriptor sequences."""
