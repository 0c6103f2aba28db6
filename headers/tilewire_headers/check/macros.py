"""Function-like macros that a schema binds, read as functions so that the prover can take them."""

from collections.abc import Iterable

from tilewire_headers.reader import CHeader


def macro_functions(header: CHeader, bound: Iterable[str]) -> bytes:
    """C to append to a header: a function in place of each bound name that is a macro there.

    Each takes `uint32_t` arguments. Its result is wide, so that no sign or high bit is lost, and it
    stands on its macro's line.
    """
    macros = {
        name: macro
        for name in bound
        if (macro := header.macros.get(name))
        and macro.parameters is not None
        and name not in header.functions
    }
    expansions, functions = [], []
    for name, macro in macros.items():
        names = list(macro.parameters or ())
        parameters = ", ".join(f"__UINT32_TYPE__ {parameter}" for parameter in names) or "void"
        start, arguments = f"#line {macro.place.line}\nstatic inline long long", ", ".join(names)
        expansions.append(f"{start} {name}_({parameters}) {{ return {name}({arguments}); }}")
        functions.append(f"#undef {name}")
        functions.append(f"{start} {name}({parameters}) {{ return {name}_({arguments}); }}")
    return "".join(f"\n{line}\n" for line in (*expansions, *functions)).encode()
