"""Compile a header's functions into a program, and call them there, where a crash is harmless."""

import tempfile
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewire.errors import CannotCheckError
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import RESULT, CallSlot, Interface
from tilewire_headers.reader.tokens import to_c
from tilewire_headers.reader.types import VOID, Array, CRecord, CType, Integer, Pointer, scalars_of
from tilewire_headers.reader.unit import render
from tilewire_headers.toolchain.compiler import run_compiler
from tilewire_headers.toolchain.driver import run_limited
from tilewire_headers.toolchain.targets import HOST

_MASK = (1 << 64) - 1

# The header may declare the C library in any way or not at all, so these have names of their own.
# A job is four numbers (function, calls, inputs of each, outputs of each) and then the inputs.
_MAIN = """
extern void *tilewire_open(const char *, const char *) __asm__("{prefix}fopen");
extern {size} tilewire_read(void *, {size}, {size}, void *) __asm__("{prefix}fread");
extern {size} tilewire_write(const void *, {size}, {size}, void *) __asm__("{prefix}fwrite");
extern int tilewire_close(void *) __asm__("{prefix}fclose");
static unsigned long long tilewire_in[{most}], tilewire_out[{most}];
int main(int tilewire_argc, char **tilewire_argv) {{
    void *tilewire_from = tilewire_open(tilewire_argv[1], "rb");
    void *tilewire_to = tilewire_open(tilewire_argv[2], "wb");
    unsigned long long tilewire_job[4];
    if (tilewire_argc != 3 || !tilewire_from || !tilewire_to) return 1;
    while (tilewire_read(tilewire_job, 8, 4, tilewire_from) == 4) {{
        for (; tilewire_job[1]; tilewire_job[1]--) {{
            if (tilewire_read(tilewire_in, 8, tilewire_job[2], tilewire_from) != tilewire_job[2])
                return 1;
            switch (tilewire_job[0]) {{ {cases} }}
            tilewire_write(tilewire_out, 8, tilewire_job[3], tilewire_to);
        }}
    }}
    return tilewire_close(tilewire_to) != 0;
}}
"""


class CrashError(CannotCheckError):
    """The compiled C died or did not return."""


class CompiledFunctions:
    """Some functions of a header, built for this machine.

    Raises `CannotCheckError` if they cannot be built and run here, as with a cross compiler.
    """

    def __init__(self, header: CHeader, interfaces: Iterable[Interface]) -> None:
        self.interfaces = {interface.function.name: interface for interface in interfaces}
        self._scratch = tempfile.TemporaryDirectory(prefix="tilewire-")
        if header.options.target != HOST:
            raise CannotCheckError(f"it is built for {header.options.target}")
        self._folder = Path(self._scratch.name)
        source = self._folder / "program.i"
        source.write_text(
            _program_source(header, list(self.interfaces.values())), errors="surrogateescape"
        )
        arguments = ["-w", str(source), "-o", str(self._folder / "program")]
        ended = run_compiler(header.options, arguments, subject=header.name)
        if ended.status:
            raise CannotCheckError(f"it does not build as a program here: {ended.errors()[0]}")
        try:
            self.run({})
        except CrashError as error:
            raise CannotCheckError("what the compiler builds does not run here") from error

    def __del__(self) -> None:
        self._scratch.cleanup()

    def call(self, name: str, inputs: Mapping[CallSlot, int]) -> dict[CallSlot, int]:
        """Call a function once, and give its outputs. Inputs that are not given are 0."""
        interface = self.interfaces[name]
        row = array("Q", [inputs.get(slot, 0) & _MASK for slot in interface.inputs])
        values = self.run({name: (1, row)})[name]
        return {
            slot: ctype.wrap(value)
            for (slot, ctype), value in zip(interface.outputs.items(), values, strict=True)
        }

    def run(self, jobs: Mapping[str, tuple[int, Any]]) -> dict[str, memoryview]:
        """Make many calls. `jobs` has, for each function, a count of calls and their inputs.

        The inputs are a buffer of 64-bit integers, a row for each call, in the order of the
        interface. The outputs come back in the same form.
        """
        given, taken = self._folder / "in", self._folder / "out"
        numbers = {name: number for number, name in enumerate(self.interfaces)}
        with given.open("wb") as stream:
            for name, (calls, rows) in jobs.items():
                _, _, inputs, outputs = self.interfaces[name]
                stream.write(array("Q", [numbers[name], calls, len(inputs), len(outputs)]))
                stream.write(bytes(rows))
        ended = run_limited([str(self._folder / "program"), str(given), str(taken)])
        if ended.status:
            how = f"signal {-ended.status}" if ended.status < 0 else f"status {ended.status}"
            raise CrashError(f"the compiled C ended with {how}")
        data, results = memoryview(taken.read_bytes()).cast("Q"), {}
        for name, (calls, _) in jobs.items():
            size = calls * len(self.interfaces[name].outputs)
            results[name], data = data[:size], data[size:]
        return results


def _program_source(header: CHeader, interfaces: Sequence[Interface]) -> str:
    """The C source of the program: the header's declarations, and a `main` that serves jobs."""
    scope, macros = header.scope, header.source.macros
    needed = scope.reachable({interface.function.name for interface in interfaces})
    # Other functions may call into libraries that are not here.
    unused = {e.declaration for name, e in scope.definitions.items() if name not in needed}
    lines, _ = render(d for d in header.unit.declarations if d not in unused)
    # A plain `inline` definition emits no code until it is declared `extern`.
    lines += [f"extern __typeof__({name}) {name};" for name in scope.definitions if name in needed]
    main = _MAIN.format(
        prefix=macros["__USER_LABEL_PREFIX__"].body if "__USER_LABEL_PREFIX__" in macros else "",
        size="__typeof__(sizeof 0)",
        most=max((len(i.inputs) + len(i.outputs) + 1 for i in interfaces), default=1),
        cases="\n".join(
            f"case {n}: {{ {_call_statements(i, header)} }} break;"
            for n, i in enumerate(interfaces)
        ),
    )
    return to_c("\n".join(lines) + main)


def _call_statements(interface: Interface, header: CHeader) -> str:
    """The C statements that load one function's inputs, call it and store its outputs."""
    function, objects, inputs, outputs = interface
    names = [*(f"tilewire_{position}" for position in range(len(objects))), "tilewire_result"]
    declared = header.functions.get(function.name, function).parameters.values()
    as_bits = {  # floats and pointers that the interface takes as integers
        CallSlot(position, path)
        for position, ctype in enumerate(declared)
        if isinstance(ctype, Pointer) and isinstance(ctype.target, CRecord)
        for path, scalar, _ in scalars_of(ctype.target)
        if not isinstance(scalar, Integer)
    }

    def lvalue(slot: CallSlot) -> str:
        name = names[slot.position] + slot.path
        return f"*({_declare(inputs[slot], '*')})&{name}" if slot in as_bits else name

    code = [f"static {_declare(ctype, name)};" for ctype, name in zip(objects, names, strict=False)]
    code += [f"{lvalue(s)} = tilewire_in[{n}];" for n, s in enumerate(inputs)]
    arguments = ", ".join(
        f"(void *)&{name}" if isinstance(ctype, Pointer) else name
        for ctype, name in zip(function.parameters.values(), names, strict=False)
    )
    call = f"{function.name}({arguments})"
    code.append(f"{call};" if function.result == VOID else f"__auto_type {names[RESULT]} = {call};")
    code += [f"tilewire_out[{n}] = {lvalue(s)};" for n, s in enumerate(outputs)]
    return "\n".join(code)


def _declare(ctype: CType, name: str) -> str:
    if isinstance(ctype, Array):
        return _declare(ctype.element, f"{name}[{ctype.length}]")
    if isinstance(ctype, CRecord):
        return f"{ctype.name} {name}"
    assert isinstance(ctype, Integer)
    if ctype.boolean:
        return f"_Bool {name}"
    base = {8: "char", 16: "short", 32: "int", 64: "long long"}[ctype.bits]
    return f"{'signed' if ctype.signed else 'unsigned'} {base} {name}"
