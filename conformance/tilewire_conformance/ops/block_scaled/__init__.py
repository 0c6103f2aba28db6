"""The `block-scaled` extension: a matrix product of MX operands."""
