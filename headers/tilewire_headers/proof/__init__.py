"""Lower integer C to Z3 bit-vectors, and put questions to the solver."""
