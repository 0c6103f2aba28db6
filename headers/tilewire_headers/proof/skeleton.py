"""A formula without its arithmetic, for functions that only combine conditions of others."""

import z3

from tilewire_headers.proof.logic import Term, subterms

_COSTLY = {z3.Z3_OP_BMUL, z3.Z3_OP_BUDIV, z3.Z3_OP_BUDIV_I, z3.Z3_OP_BUREM, z3.Z3_OP_BUREM_I}


def skeleton(formula: Term) -> Term:
    """The formula with each comparison of a product or a quotient as a free truth value.

    This only forgets facts, so if the result has no example then neither has the formula.
    """
    new: dict[int, Term] = {}
    costly: set[int] = set()
    for term in subterms(formula):
        key, children = term.get_id(), [child.get_id() for child in term.children()]
        if term.decl().kind() not in _COSTLY and costly.isdisjoint(children):
            new[key] = term.update(*map(new.__getitem__, children)) if children else term
        elif z3.is_bool(term):
            new[key] = z3.FreshBool()
        else:
            costly.add(key)
    return new[formula.get_id()]
