"""Control flow: branches, loops and jumps, along every path at once."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial

from pycparser import c_ast

from tilewire_headers.findings import Place
from tilewire_headers.proof.expressions import Expressions, type_of_value
from tilewire_headers.proof.logic import Condition, all_of, any_of, decide_by_rewriting, negate
from tilewire_headers.proof.machine import Value
from tilewire_headers.proof.memory import PathState
from tilewire_headers.proof.open_types import OpenNumber, opened
from tilewire_headers.proof.pointers import Location
from tilewire_headers.proof.solver import is_plainly_impossible
from tilewire_headers.proof.syntax import RANGE, arms_of
from tilewire_headers.reader.declarations import Node
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.scope import CFunction

LOOP_LIMIT = 1024
OPEN_LOOP_LIMIT = 64
"""The limit on rounds whose condition depends on the input. `LOOP_LIMIT` counts all rounds."""

_ROUNDS_TO_ASK_AT = (3, 5, 9, 17, 33)


@dataclass
class Frame:
    """One call in progress. It holds the paths that have hit `return`, `break` or `continue`."""

    function: CFunction
    result: Location | None
    returns: list[PathState] = field(default_factory=list)
    breaks: list[list[PathState]] = field(default_factory=list)
    continues: list[list[PathState]] = field(default_factory=list)


class Flow(Expressions):
    """The executor's layer for the statements that split and join paths."""

    def __init__(self, header: CHeader, place: Place, *, saturate: bool = False) -> None:
        super().__init__(header, place, saturate=saturate)
        self.frames: list[Frame] = []

    @abstractmethod
    def execute(self, node: Node) -> None:
        """Execute a statement, on the paths that reach it."""

    def run_if(self, node: Node) -> None:
        """Execute an `if`."""
        condition = self.test(node.cond)
        if isinstance(condition, bool):
            self.execute(node.iftrue if condition else node.iffalse)
        else:
            self.branch(
                condition, partial(self.execute, node.iftrue), partial(self.execute, node.iffalse)
            )

    def run_switch(self, node: Node) -> None:
        """Execute a `switch`."""
        subject = self.value(node.cond)
        if isinstance(subject, OpenNumber):
            subject = opened(subject)
        else:
            subject = self.arithmetic.unary("+", self.integer(subject))
        arms = arms_of(node)
        if not all(isinstance(arm, (c_ast.Case, c_ast.Default)) for arm in arms):
            raise self.unsupported("code before the first `case`")
        declarations = (c_ast.Decl, c_ast.Typedef)
        if any(isinstance(item, declarations) for arm in arms for item in arm.stmts or ()):
            raise self.unsupported("a declaration directly inside a `switch`")
        matches = {arm: self._matches(subject, arm) for arm in arms if isinstance(arm, c_ast.Case)}
        unmatched, entry = negate(any_of(*matches.values())), self.state
        frame = self.frames[-1]
        frame.breaks.append([] if len(matches) < len(arms) else [entry.under(unmatched)])
        self.state = PathState(False, {})
        for arm in arms:
            self.join([entry.under(matches.get(arm, unmatched))])
            for item in arm.stmts or ():
                self.execute(item)
        self.join(frame.breaks.pop())

    def _matches(self, subject: Value, arm: Node) -> Condition:
        def compare(op: str, label: Node) -> Condition:
            bound = self.cast(self.value(label), type_of_value(subject))
            return self.truth(self.operate(op, subject, bound))

        if isinstance(arm.expr, c_ast.FuncCall) and getattr(arm.expr.name, "name", "") == RANGE:
            return all_of(*map(compare, (">=", "<="), arm.expr.args.exprs))
        return compare("==", arm.expr)

    def run_loop(self, node: Node) -> None:
        """Execute a loop by unrolling it, until no input goes round again or a limit is reached."""
        frame, place, last_guard = self.frames[-1], self.place, self.state.guard
        open_rounds = 0  # the rounds that some inputs make and others do not
        self.execute(getattr(node, "init", None))
        frame.breaks.append([])
        for round_ in range(LOOP_LIMIT + 1):
            is_open = False
            if self.state.guard is not False and (round_ or not isinstance(node, c_ast.DoWhile)):
                again = decide_by_rewriting(self.test(node.cond)) if node.cond else True
                frame.breaks[-1].append(self.state.under(negate(again)))
                self.state = self.state.under(again)
                is_endless = node.cond is None or isinstance(node.cond, c_ast.Constant)
                some_left = self.state.guard is not last_guard
                is_open = not isinstance(again, bool) or (is_endless and some_left)
            open_rounds, last_guard = open_rounds + is_open, self.state.guard
            if is_open and open_rounds in _ROUNDS_TO_ASK_AT and self._is_unreachable():
                self.state = PathState(False, {})
            if self.state.guard is False:
                break
            if round_ == LOOP_LIMIT or open_rounds > OPEN_LOOP_LIMIT:
                self.place = place
                what = f"a loop runs beyond the limit of {round_} rounds"
                self.report("unmodelled", what, lambda: True)
                self.state = PathState(False, {})
                break
            frame.continues.append([])
            self.execute(node.stmt)
            self.join(frame.continues.pop())
            self.execute(getattr(node, "next", None))
        self.join(frame.breaks.pop())

    def _is_unreachable(self) -> bool:
        self.count_steps(100)
        return is_plainly_impossible(all_of(self.context, self.state.guard))

    def leave(self, node: Node) -> None:
        """Execute a `return`, a `break` or a `continue`."""
        frame = self.frames[-1]
        if isinstance(node, c_ast.Return):
            value = self.value(node.expr) if node.expr else None
            if frame.result:
                self.write(frame.result, value)
            frame.returns.append(self.state)
        else:
            waiting = frame.breaks if isinstance(node, c_ast.Break) else frame.continues
            if not waiting:
                raise self.unsupported("a jump out of a macro")
            waiting[-1].append(self.state)
        self.state = PathState(False, {})

    def join(self, waiting: list[PathState]) -> None:
        """Merge the paths that jumped to this point into the current one."""
        for earlier in reversed(waiting):
            self.state = self.merge(earlier, self.state)
