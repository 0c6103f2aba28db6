"""The intermediate form of rules and formulas: its nodes, tracing, and two back ends."""
