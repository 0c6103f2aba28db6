"""The plain mathematics that kernels are judged by. Imports NumPy and nothing of tilewire."""
