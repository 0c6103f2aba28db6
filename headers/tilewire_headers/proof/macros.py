"""A function-like macro as a procedure, for arguments of every integer type at once.

An argument is an unknown value of an unknown type. So is each member or element that the macro
reads from it: `(p)->length` is the argument `0[0].length`.
"""

from collections.abc import Sequence
from itertools import pairwise

import z3
from pycparser import c_ast

from tilewire_headers.findings import Place
from tilewire_headers.proof.budget import ProofBudget
from tilewire_headers.proof.flow import Frame
from tilewire_headers.proof.integers import Number
from tilewire_headers.proof.logic import Condition, Term, any_of
from tilewire_headers.proof.memory import ValuePieces, pieces_of
from tilewire_headers.proof.open_types import OpenType
from tilewire_headers.proof.pointers import Address, Location, Type, Variable
from tilewire_headers.proof.procedure import PassedType, Procedure, WorldExecutor, execute
from tilewire_headers.proof.syntax import body_of, integer_literal
from tilewire_headers.reader.declarations import CDeclaration, Node
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.preprocess import Macro
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.tokens import Token
from tilewire_headers.reader.traits import UNBRACKETED, is_unbracketed
from tilewire_headers.reader.types import VOID, Array, Integer

ARGUMENT_TYPES = (
    *(Integer(bits, signed) for bits in (32, 64, 8, 16) for signed in (False, True)),
    None,
)
"""The types that an argument may have, the most usual first. None is a pointer."""
_FLAGS = ("wide", "signed", "pointer", "byte", "half", "small_signed")


def any_argument(name: str) -> tuple[dict[str, Term], Term, Condition]:
    """Model a macro argument of any type.

    Returns its unknowns by name, its type as an index into `ARGUMENT_TYPES`, and the condition that
    its value fits that type.
    """
    value, number = z3.BitVec(f"in{name}", 64), z3.BitVec(f"type of in{name}", 4)

    def among(*numbers: int) -> Condition:
        return any_of(*(number == n for n in numbers))

    ctype = OpenType(
        among(2, 3, 8), among(1, 3, 4, 5, 6, 7), among(8), among(4, 5), among(6, 7), among(5, 7)
    )
    unknowns = {f"in{name}/{flag}": getattr(ctype, flag) for flag in _FLAGS}
    fits = z3.And(z3.ULT(number, len(ARGUMENT_TYPES)), ctype.wrap(value) == value)
    return unknowns | {f"in{name}": value}, number, fits


def in_a_function(macro: Macro, body: Sequence[str]) -> CDeclaration:
    """Wrap some tokens in a function definition, so that pycparser can parse them."""
    head = ["int", "tilewire_macro", "(", ")"]
    texts = [*head, "{", *body, ";", "}"]
    return CDeclaration([Token(text, macro.place) for text in texts], len(head))


def why_unlike_a_function(macro: Macro) -> str | None:
    """Why a macro may mean more than a function would, such as missing brackets, or None."""
    texts = macro.expansion or ()
    names = {f"tilewire_{n}" for n in range(len(macro.parameters or ()))}
    if is_unbracketed(texts):
        return f"it has {UNBRACKETED}"
    for (before, text), after in zip(pairwise(["", *texts]), [*texts[1:], ""], strict=False):
        if text in names and not (before in ("(", "[", ",") and after in (")", "]", ",")):
            return "it uses an argument without brackets"
    return None


class _MacroExecutor(WorldExecutor):
    """An executor for a macro's expansion. It adds to `caveats` what its model leaves out."""

    def __init__(self, header: CHeader, place: Place, caveats: set[str]) -> None:
        super().__init__(header, place)
        self.arguments: dict[str, Location] = {}
        self.caveats = caveats

    def argument(self, name: str) -> Location:
        if name not in self.arguments:
            ctype = OpenType(*(z3.Bool(f"in{name}/{flag}") for flag in _FLAGS))
            variable = Variable("an argument", 8)
            self.memory.initial[variable] = pieces_of(z3.BitVec(f"in{name}", 64))
            self.arguments[name] = Location(variable, ctype)
        return self.arguments[name]

    def location(self, node: Node) -> Location:
        name = self._argument_name(node)
        if name is None:
            return super().location(node)
        self.act("evaluate", "", 0, name)
        return self.argument(name)

    def write_bits(self, location: Location, pieces: ValuePieces) -> None:
        if any(location.root is argument.root for argument in self.arguments.values()):
            self.caveats.add("it assigns to an argument")
        super().write_bits(location, pieces)

    def size_of_type(self, ctype: Type) -> Number:
        if isinstance(ctype, OpenType):
            self.caveats.add("it takes the size of an argument, which may be an array or a struct")
        return super().size_of_type(ctype)

    def _argument_name(self, node: Node) -> str | None:
        match node:
            case c_ast.ID() if node.name.startswith("tilewire_") and node.name in self.names:
                return str(node.name.removeprefix("tilewire_"))
            case c_ast.StructRef():
                dereference = "[0]" if node.type == "->" else ""
                inner, step = node.name, f"{dereference}.{node.field.name}"
            case c_ast.UnaryOp(op="*"):
                inner, step = node.expr, "[0]"
            case c_ast.ArrayRef(subscript=c_ast.Constant()) if index := integer_literal(
                node.subscript.value
            ):
                inner, step = node.name, f"[{index[0]}]"
            case _:
                return None
        name = self._argument_name(inner)
        return None if name is None else name + step


def lower_macro(header: CHeader, macro: Macro, budget: ProofBudget) -> tuple[Procedure, str | None]:
    """Execute a macro symbolically. Also return why that may not be all that it means, or None."""
    texts, count = list(macro.expansion or ()), len(macro.parameters or ())
    is_statement = texts[:1] == ["do"]
    declaration = in_a_function(macro, texts if is_statement else ["(", *texts, ")"])
    function = CFunction(macro.name, macro.place, VOID, {}, declaration)
    caveats: set[str] = set()

    def run(executor: _MacroExecutor) -> Procedure:
        if executor.arithmetic.int.bits != 32:
            raise executor.unsupported("a macro for a target whose `int` does not have 32 bits")
        first, *rest = body_of(function, header.scope.typedefs).block_items
        if "return" in texts or not all(isinstance(item, c_ast.EmptyStatement) for item in rest):
            raise executor.unsupported("a macro that is more than an expression or a `do` block")
        # The name cannot be a function's, which the macro may call without any recursion.
        executor.frames.append(Frame(function._replace(name=""), None))
        executor.names.update({f"tilewire_{n}": executor.argument(str(n)) for n in range(count)})
        if is_statement:
            executor.execute(first)
        value = None if is_statement else executor.value(first)
        changes = any(a.kind not in ("load", "evaluate") for a in executor.actions)
        if changes and len(executor.arguments) > count:
            caveats.add("it reads a member of an argument and acts on memory, in some order")
        procedure = executor.finish([PassedType("open", 64)] * count, value)
        if isinstance(value, Address) and isinstance(
            ctype := executor.type_of_operand(first).type, Array
        ):
            # The caller may take its `sizeof`, so it is not the pointer that it decays to.
            gives = procedure.gives._replace(
                name=f"{procedure.gives.name}[{ctype.length}]", shape=""
            )
            return procedure._replace(gives=gives)
        return procedure

    procedure = execute(lambda: _MacroExecutor(header, macro.place, caveats), run, budget)
    return procedure, min(caveats, default=None)
