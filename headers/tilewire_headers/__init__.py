"""Read C headers, compare and prove them against the schemas, and generate C and Rust."""
