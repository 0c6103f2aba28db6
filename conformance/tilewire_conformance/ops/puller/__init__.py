"""The program that runs pull, row-copy, fill and copy."""
