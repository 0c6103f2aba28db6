"""Copy DRAM to DRAM, on the puller."""
