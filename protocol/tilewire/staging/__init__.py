"""Tensors to memory images and descriptor sequences. Each family's stager is a module here."""

from tilewire.staging.allocator import BANKS, CORES, place_circular_buffers
from tilewire.staging.buffer import Buffer, Endpoint, Memory
from tilewire.staging.image import Image
from tilewire.staging.image_file import load_image, save_image
from tilewire.staging.program import Program

__all__ = [
    "BANKS",
    "CORES",
    "Buffer",
    "Endpoint",
    "Image",
    "Memory",
    "Program",
    "load_image",
    "place_circular_buffers",
    "save_image",
]
