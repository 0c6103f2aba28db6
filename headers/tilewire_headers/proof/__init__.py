"""Executes C symbolically, as Z3 bit-vectors, and puts questions to the solver.

The executor is one class built in layers, each of which extends the one before: `machine` (paths
and events), `access` (bits of objects), `values` (conversions and operators), `expressions`, `flow`
(branches and loops) and `statements` (calls and declarations).

It has two entry points. `behaviour` serves `check`, and gives each integer that a function returns
or writes. `procedure` and `macros` serve `diff`, and give a list of actions on memory, which
`world` interprets. `solver` is the only module that asks Z3 for an answer.
"""
