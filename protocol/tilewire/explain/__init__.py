"""Explain blocks: their fields, operands and broken rules, as values for `decode` to print."""
