"""Fill DRAM with one word, on the puller."""
