"""The gate op: decays and betas from their projections, in integer arithmetic."""
