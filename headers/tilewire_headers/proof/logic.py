"""Boolean operations that keep a condition as a Python bool while its value is known.

That spares building solver terms for code that does not depend on the input.
"""

from typing import Any

import z3

Term = Any
"""A Z3 expression."""
Condition = Any
"""A Z3 Boolean, or a Python one."""


def all_of(*conditions: Condition) -> Condition:
    """The condition that all of these hold."""
    open_ = [c for c in conditions if c is not True]
    if any(c is False for c in open_):
        return False
    return z3.And(*open_) if len(open_) > 1 else open_[0] if open_ else True


def any_of(*conditions: Condition) -> Condition:
    """The condition that at least one of these holds."""
    open_ = [c for c in conditions if c is not False]
    if any(c is True for c in open_):
        return True
    return z3.Or(*open_) if len(open_) > 1 else open_[0] if open_ else False


def negate(condition: Condition) -> Condition:
    """The negation of a condition."""
    return not condition if isinstance(condition, bool) else z3.Not(condition)


def choose(condition: Condition, then: Any, otherwise: Any) -> Any:
    """`then` where the condition holds, else `otherwise`. Both are terms, or both conditions."""
    if isinstance(condition, bool):
        return then if condition else otherwise
    return then if then is otherwise else z3.If(condition, then, otherwise)


def as_term(condition: Condition) -> Term:
    """A condition as a Z3 Boolean."""
    return z3.BoolVal(condition) if isinstance(condition, bool) else condition


def decide_by_rewriting(condition: Condition) -> Condition:
    """True or False if Z3's simplifier decides a condition, or else the condition unchanged."""
    if isinstance(condition, bool):
        return condition
    simple = z3.simplify(condition)
    return True if z3.is_true(simple) else False if z3.is_false(simple) else condition


def subterms(*roots: Term) -> list[Term]:
    """Every distinct subterm, operands first."""
    done: dict[int, Term] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        term, expanded = stack.pop()
        if (key := term.get_id()) in done:
            continue
        if expanded:
            done[key] = term
        else:
            stack.append((term, True))
            stack += [(child, False) for child in reversed(term.children())]
    return list(done.values())
