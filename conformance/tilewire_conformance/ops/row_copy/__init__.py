"""Copy one row of each bf16 tile, on the puller."""
