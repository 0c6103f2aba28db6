"""One folder for each op: its kernel, its oracle, and the cases and faults that join them.

A kernel is byte I/O around the pure array functions in `compute`. An oracle is the plain
mathematics, and imports nothing of tilewire. The single files here serve several kernels.
"""
