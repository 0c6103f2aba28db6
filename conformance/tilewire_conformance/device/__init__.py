"""A model of the card: it runs descriptors, and sees only bytes."""
