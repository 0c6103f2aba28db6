"""Calls to functions whose bodies are not in the header.

Such a call is an action: it may read and change all memory, and its result is unknown. Two
functions are then equal only if they make the same calls with the same arguments and memory.
"""

from pycparser import c_ast

from tilewire_headers.proof.expressions import Expressions, type_of_value
from tilewire_headers.proof.integers import Number
from tilewire_headers.proof.logic import Term
from tilewire_headers.proof.machine import EVERY_REGION, ObjectAccess, Value
from tilewire_headers.proof.memory import Aggregate
from tilewire_headers.proof.pointers import ANYWHERE, Address
from tilewire_headers.reader.declarations import Node, UnsupportedError
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.scope import FileScope
from tilewire_headers.reader.types import VOID, Array, CType, Integer, Opaque, Pointer

BARRIERS = ("__sync_synchronize", "__atomic_thread_fence", "__atomic_signal_fence")
_RETURNS_TWICE = ("setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "getcontext", "alloca")


def prototype_of(header: CHeader, name: str) -> tuple[CType, ...]:
    """The result and parameter types of a function that is declared, or () if none is."""
    scope = header.scope
    if name in BARRIERS:
        return (VOID, Opaque("..."))
    if name in _RETURNS_TWICE:
        return ()
    if name in scope.object_types:
        return getattr(scope.object_types[name], "signature", ())
    # The scope leaves out the system's prototypes, of which there are thousands.
    for declaration in header.unit.declarations:
        if name in declaration.names and declaration.body_start is None:
            try:
                nodes = declaration.parse(scope.typedefs)
            except UnsupportedError:
                continue
            for node in nodes:
                if getattr(node, "name", None) == name and isinstance(node.type, c_ast.FuncDecl):
                    parameters = getattr(node.type.args, "params", ())
                    return tuple(_system_type(scope, part) for part in (node.type, *parameters))
    return ()


def _system_type(scope: FileScope, node: Node) -> CType:
    """The type of a parameter or result in a system header's prototype.

    The compiler was not asked about typedefs that only the system uses, so they are resolved here.
    """
    if not hasattr(node, "type"):
        return Opaque("...")
    ctype, words = scope.resolve(node.type), scope.describe(node.type).spelling.split()
    is_basic = set(words) <= {"signed", "unsigned", "char", "short", "int", "long"}
    return (
        scope.integer(words) if ctype == Opaque("integer of unknown size") and is_basic else ctype
    )


def call_external(
    machine: Expressions, name: str, prototype: tuple[CType, ...], arguments: list[Value]
) -> Value:
    """Record a call as an action, and return the unknown that stands for its result."""
    result, *parameters = prototype
    operands: list[Term] = []
    for position, value in enumerate(arguments):
        declared = parameters[position] if position < len(parameters) else Opaque("...")
        if declared == Opaque("..."):
            given = type_of_value(value)
            declared = machine.arithmetic.promoted(given) if isinstance(given, Integer) else given  # type: ignore[assignment]
        elif isinstance(declared, Array) or declared == Opaque("array of unknown length"):
            declared = Pointer(VOID)
        converted = machine.cast(value, declared)
        if isinstance(converted, Address):
            operands.append(converted.number(machine.pointer_bits).term)
        elif isinstance(converted, Aggregate):
            starts = range(0, bits := machine.size_of(converted.type) * 8, 64)
            words = (machine.memory.cut(converted.pieces, at, min(64, bits - at)) for at in starts)
            operands += [machine.memory.joined(word).term for word in words]
        elif isinstance(converted, Number):
            operands.append(converted.term)
        else:
            raise machine.unsupported(f"passing a macro's argument to the `...` of `{name}`")
    if result != VOID and not isinstance(result, (Integer, Pointer)):
        raise machine.unsupported(f"calling `{name}`, which gives a `{result}`,")
    size_bytes = 0 if result == VOID else machine.size_of(result)
    machine.accesses.append(ObjectAccess(EVERY_REGION, True))
    term = machine.act("call", ANYWHERE, size_bytes, name, *operands)
    return machine.cast(Number(term, Integer(size_bytes * 8)), result) if size_bytes else None
