"""The product of tiled matrices."""
