"""What the four families of the puller share: pull, row-copy, fill and copy.

The puller is a program on one processor. It moves DRAM, and it stands in for the host by writing
blocks, descriptors and heads into other cores' queues.
"""
