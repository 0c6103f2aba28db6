"""Integer expressions: the form in which every rule, formula and address is kept.

`tracing` turns a user's Python function into an expression, which is built from the nodes of
`nodes`. `source` runs an expression on single values, and `arrays` and `array_program` run it on
NumPy arrays. The header tools translate the same expression to Z3, C and Rust.
"""
