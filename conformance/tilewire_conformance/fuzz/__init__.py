"""Hypothesis campaigns with a time budget, behind `tilewire fuzz`."""
