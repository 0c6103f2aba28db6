"""Compile expressions to a fixed list of NumPy calls that write into reused buffers.

`evaluate_arrays` makes a fresh array for every node. Over a million blocks the page faults of those
arrays cost more than the arithmetic, so batch calls run a `ArrayProgram` on one chunk at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilewire.expr import nodes as e
from tilewire.expr.arrays import UFUNCS, Array, apply, dtype_of
from tilewire.expr.nodes import Expr, Operator


class ArrayProgram:
    """Computes `roots` from `inputs`, which are arrays that the caller refills before each run."""

    def __init__(self, roots: Sequence[Expr], inputs: Mapping[Any, Array], length: int):
        self._length = length
        self._steps: list[Callable[[], object]] = []
        self._free: dict[Any, list[Array]] = defaultdict(list)
        order, values = e.nodes(*roots), dict[Expr, Any]()
        uses = Counter(arg for node in order for arg in node.args) + Counter(roots)
        for node in order:
            if node.op is Operator.VAR:
                values[node] = inputs[node.name]
            elif node.op is Operator.CONST:
                # NumPy would convert a scalar on every call, and is slow on a truth value alone.
                values[node] = np.full(length if node.is_bool else (), node.bound, dtype_of(node))
            else:
                values[node] = self._buffer(dtype_of(node))
                self._add(node, [values[arg] for arg in node.args], values[node])
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg] and arg.args:
                    self._free[dtype_of(arg)].append(values[arg])
        self.results: list[Array] = [np.broadcast_to(values[root], length) for root in roots]
        """The values of each root. The next run overwrites them."""

    def run(self) -> None:
        """Compute the results from what the inputs hold."""
        with np.errstate(all="ignore"):
            for step in self._steps:
                step()

    def _buffer(self, dtype: Any) -> Array:
        return self._free[dtype].pop() if self._free[dtype] else np.empty(self._length, dtype)

    def _call(self, function: Callable[..., Any], *args: Any, **options: Any) -> None:
        self._steps.append(partial(function, *args, **options))

    def _add(self, node: Expr, args: list[Any], out: Array) -> None:
        """Append the calls that compute one node into `out`."""
        is_uniform = all(arg.type is node.type for arg in node.args)
        if node.op in UFUNCS:
            self._call(UFUNCS[node.op], *args, out)
        elif node.op in (Operator.NAMED, Operator.CAST):
            self._call(np.copyto, out, args[0], casting="unsafe")
        elif node.op in (Operator.SHL, Operator.SHR) and is_uniform:
            self._call(np.left_shift if node.op is Operator.SHL else np.right_shift, *args, out)
        elif node.op is Operator.IF:
            self._choose(node, args, out)
        elif node.op in (Operator.DIV, Operator.MOD) and not node.type.signed:
            self._divide(node, args, out)
        else:
            self._call(lambda: np.copyto(out, apply(node, args)))

    def _choose(self, node: Expr, args: list[Any], out: Array) -> None:
        """Select by arithmetic, as `np.where` branches on each element and has no `out`."""
        condition, then, otherwise = args
        keep = np.logical_and if node.is_bool else np.multiply
        if node.args[2].op is Operator.CONST and not node.args[2].bound:
            self._call(keep, then, condition, out)
            return
        self._call(np.bitwise_xor, then, otherwise, out)
        self._call(keep, out, condition, out)
        self._call(np.bitwise_xor, out, otherwise, out)

    def _divide(self, node: Expr, args: list[Any], out: Array) -> None:
        """Append the calls for an unsigned `//` or `%`, with our results for a divisor of 0."""
        left, right = args
        fixed = node.args[1].bound if node.args[1].op is Operator.CONST else 0
        if node.op is Operator.MOD and fixed.bit_count() == 1:
            self._call(np.bitwise_and, left, np.array(fixed - 1, out.dtype), out)
            return
        self._call(np.floor_divide, left, right, out)  # NumPy's x // 0 is 0
        if node.op is Operator.MOD:
            self._call(np.multiply, out, right, out)
            self._call(np.subtract, left, out, out)
        elif not fixed:
            is_zero = self._buffer(np.bool_)
            self._call(np.equal, right, 0, is_zero)
            self._call(np.subtract, out, is_zero, out)
            self._free[np.bool_].append(is_zero)
