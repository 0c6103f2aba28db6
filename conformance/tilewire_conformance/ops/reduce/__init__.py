"""The reduce op: softmax and the norms, along the rows of a matrix.

A block is a small program. One or two passes each map the row's elements, pool them into one
number, and apply a verb (such as a reciprocal) to it. A chain of elementwise steps then gives the
output.
"""
