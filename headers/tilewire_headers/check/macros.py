"""Wrap the function-like macros that a schema binds in functions, which the prover can read."""

from tilewire.expr.nodes import U32, U64, Expr, IntType
from tilewire.layout.header import Counterpart
from tilewire_headers.check.contracts import Requirements
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.preprocess import Macro


def macro_functions(header: CHeader, expected: Requirements) -> bytes:
    """C to append to a header, which turns each bound macro into a function of the same name.

    A wrapper first expands the macro. Only after all the wrappers are the macros undefined, since
    one may use another. Both functions get the macro's line, so that findings point there.
    """
    bound = dict.fromkeys(name for _, binding, _ in expected.bindings for name in binding.functions)
    wrappers, functions = [], []
    for name in bound:
        macro = header.macros.get(name)
        if not macro or macro.parameters is None or name in header.functions:
            continue
        result, parameters = _signature(macro, expected.functions[name])
        start = f"#line {macro.place.line}\nstatic inline {result}"
        arguments = ", ".join(macro.parameters)
        wrappers.append(f"{start} {name}_({parameters}) {{ return {name}({arguments}); }}")
        functions.append(f"#undef {name}")
        functions.append(f"{start} {name}({parameters}) {{ return {name}_({arguments}); }}")
    return "".join(f"\n{line}\n" for line in (*wrappers, *functions)).encode()


def _signature(macro: Macro, counterpart: Counterpart) -> tuple[str, str]:
    """The result type and the parameter list of a macro's function.

    The parameters have the types that the schema passes. The result has 64 bits, so that no sign
    or high bit of the macro's value is lost.
    """
    passed = {n: p.types.get(p.name, U32) for n, p in enumerate(counterpart.parameters)}
    parameters = [
        f"{_c_type(passed.get(position, U32))} {name}"
        for position, name in enumerate(macro.parameters or ())
    ]
    is_unsigned = isinstance(counterpart.returns, Expr) and counterpart.returns.type == U64
    return "unsigned long long" if is_unsigned else "long long", ", ".join(parameters) or "void"


def _c_type(kind: IntType) -> str:
    """The compiler's own name for a type, which needs no include."""
    return f"__{'' if kind.signed else 'U'}INT{kind.bits}_TYPE__"
