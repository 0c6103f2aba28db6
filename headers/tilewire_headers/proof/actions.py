"""What a function does to the world outside it, in the order in which it does it.

The executor only lists these actions. `world.py` gives them their meaning, once it is known which
pointers may overlap. Memory is divided into regions by where a pointer came from:

- `p0`, `p1`, ...: what a pointer parameter leads to;
- `g:NAME`: a global variable;
- `l0`, `l1`, ...: a local variable whose address was stored or passed on;
- `l2+`, ...: likewise a string, a `const` table or a compound literal, which may outlive the call;
- `v0`, `v1`, ...: a struct that is passed by value, and `r`: one that is returned;
- `?`: anywhere at all.
"""

from typing import Literal, NamedTuple

from tilewire_headers.proof.logic import Condition, Term

RESULT_REGION = "r"
LASTING = "+"

ActionKind = Literal["load", "store", "read", "write", "fill", "copy", "call", "evaluate", "local"]


class ObservableAction(NamedTuple):
    """A load, a store, a call or another action. Its operands depend on its kind.

    | Kind | Operands | |
    |---|---|---|
    | load, read | address | `read` is volatile |
    | store, write | address, value | `write` is volatile |
    | fill | address, length, byte | |
    | copy | address, length, source | The label is the region of the source |
    | call | arguments | The label names a function with no body |
    | evaluate | | The label names an argument of a macro |
    | local | | A variable's region comes into being |
    """

    kind: ActionKind
    region: str
    size_bytes: int
    label: str
    """For an access: how C would spell what is accessed, after the name of the region."""
    when: Condition
    operands: tuple[Term, ...] = ()
    result: Term = None
    """The unknown that stands for what a load, a read or a call gives."""
    ordered: bool = True
    """False where C leaves open whether it comes before or after its neighbour."""


def overlap_name(region: str, other: str) -> str:
    """The name of the unknown that says whether two regions may share bytes."""
    return f"overlap/{region}/{other}"
