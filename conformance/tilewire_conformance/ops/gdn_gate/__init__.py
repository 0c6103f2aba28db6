"""The gate op, which computes DELTA's decays and betas from their projections, in integers."""
