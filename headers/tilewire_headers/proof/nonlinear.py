"""Rewrites that let the solver avoid multiplying or dividing unknowns, on which it rarely ends."""

import z3

from tilewire_headers.proof.logic import Term, subterms

_COSTLY = {z3.Z3_OP_BMUL, z3.Z3_OP_BUDIV, z3.Z3_OP_BUDIV_I, z3.Z3_OP_BUREM, z3.Z3_OP_BUREM_I}
_NONLINEAR = _COSTLY | {z3.Z3_OP_BSDIV, z3.Z3_OP_BSDIV_I, z3.Z3_OP_BSREM, z3.Z3_OP_BSREM_I}


def without_products(formula: Term) -> Term:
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


def as_products(formula: Term) -> Term:
    """The same formula, with shifts and remainders spelled so that products can be matched."""
    return _remainders_as_products(_shifts_as_products(formula))


def _remainders_as_products(formula: Term) -> Term:
    """The formula with `a % b` as `a - a / b * b`, where it has that quotient too."""
    terms = subterms(formula)
    present = {term.get_id() for term in terms}
    remainders = [
        (term, term.arg(0) - quotient * term.arg(1))
        for term in terms
        if z3.is_app_of(term, z3.Z3_OP_BUREM) and _is_nonlinear(term)
        if (quotient := z3.UDiv(*term.children())).get_id() in present
    ]
    return z3.substitute(formula, *remainders) if remainders else formula


def _shifts_as_products(formula: Term) -> Term:
    """The formula with `(a * b) << 1` as `a * b * 2`, in which the factors can be sorted."""
    shifts = [
        (term, term.arg(0) * z3.simplify(1 << term.arg(1)))
        for term in subterms(formula)
        if z3.is_app_of(term, z3.Z3_OP_BSHL) and z3.is_bv_value(term.arg(1))
        if any(map(_is_nonlinear, subterms(term.arg(0))))
    ]
    return z3.substitute(formula, *shifts) if shifts else formula


def condition_around_product(formula: Term) -> Term | None:
    """The innermost `if` condition that selects a product or an operand of one, to split on."""
    holds_product: set[int] = set()
    terms = subterms(formula)
    for term in terms:
        if _is_nonlinear(term) or any(child.get_id() in holds_product for child in term.children()):
            holds_product.add(term.get_id())
    holds_product.update(part.get_id() for part in subterms(*filter(_is_nonlinear, terms)))
    choices = (t for t in terms if z3.is_bv(t) and z3.is_app_of(t, z3.Z3_OP_ITE))
    return next((term.arg(0) for term in choices if term.get_id() in holds_product), None)


def _is_nonlinear(term: Term) -> bool:
    return (
        term.decl().kind() in _NONLINEAR and sum(not z3.is_bv_value(c) for c in term.children()) > 1
    )


def opaque_products(formula: Term) -> Term:
    """The formula with each product and quotient of unknowns as an uninterpreted function.

    This only forgets facts, so if the result has no example then neither has the formula.
    """
    new: dict[int, Term] = {}
    facts: list[Term] = []
    for term in subterms(formula):
        operands = [new[child.get_id()] for child in term.children()]
        kind = term.decl().kind()
        if _is_nonlinear(term):
            opaque = z3.Function(f"opaque{kind}", *[term.sort()] * 3)
            result = operands[0]
            for operand in operands[1:]:
                if kind == z3.Z3_OP_BMUL:
                    facts.append(opaque(result, operand) == opaque(operand, result))
                result = opaque(result, operand)
        else:
            result = term.update(*operands) if operands else term
        new[term.get_id()] = result
    return z3.And(new[formula.get_id()], *facts)
