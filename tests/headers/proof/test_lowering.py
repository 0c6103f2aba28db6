"""The lowering against the compiler, on the functions of samples/constructs.h."""

from pathlib import Path

import pytest
import z3
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.headers.proof.test_against_compiler import NUMBERS
from tests.headers.support import write
from tilewire_headers.drift.v1_formula import slot_meaning_of
from tilewire_headers.proof.behaviour import lower
from tilewire_headers.proof.solver import find
from tilewire_headers.reader import Options, read_header
from tilewire_headers.reader.compiled import CompiledFunctions, CrashError
from tilewire_headers.reader.declarations import UnsupportedError

PRELUDE = "#include <stdint.h>\n#include <stdbool.h>\n#include <stddef.h>\n#include <string.h>\n"
TRAPS = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")

WRITTEN = (Path(__file__).parents[1] / "samples" / "constructs.h").read_text()


def at(term, inputs, values):
    pairs = [(n.term, z3.BitVecVal(values[slot], n.type.bits)) for slot, n in inputs.items()]
    return z3.simplify(z3.substitute(term, *pairs))


def test_written_functions(need, tmp_path):
    """Where the formula says defined, the sanitized C does not trap and gives its value."""
    need("cc")
    flags = (*TRAPS, "-fno-sanitize=shift-base")  # a formula takes a signed `<<` to wrap
    header = read_header(write(tmp_path, PRELUDE + WRITTEN), Options(flags=flags))
    behaviours = {name: lower(header, function) for name, function in header.functions.items()}
    meanings = {name: slot_meaning_of(behaviour) for name, behaviour in behaviours.items()}
    program = CompiledFunctions(header, [behaviour.interface for behaviour in behaviours.values()])
    compared = set()

    @settings(max_examples=12)
    @given(st.data())
    def compare(data):
        for name, (inputs, outputs, undefined, unmodelled) in meanings.items():
            values = {slot: n.type.wrap(data.draw(NUMBERS)) for slot, n in inputs.items()}
            if z3.is_false(at(z3.Or(undefined, unmodelled), inputs, values)):
                got = program.call(name, values)
                for slot, number in outputs.items():
                    assert number.type.wrap(at(number.term, inputs, values).as_long()) == got[slot]
                compared.add(name)

    compare()
    assert len(compared) == 9


@pytest.mark.parametrize(
    ("body", "what", "traps"),
    [
        ("return 10 / a;", "divides by zero", True),
        ("return b ? a / b : 0;", "signed division overflows", True),
        ("return 1u << a;", "shift count", True),
        ("return (uint8_t)a << 24;", "signed left shift", True),
        ("return a + b;", "signed addition", True),
        ("volatile int r = (uint16_t)a * (uint16_t)b; return r;", "signed multiplication", True),
        ("int t[2] = {1, 2}; return t[a];", "outside 0..1", False),
        ("int r; if (a) r = 1; return r;", "read before it is set", False),
        ("if (a) return 1;", "ends with no value", False),
    ],
)
def test_undefined_behaviour_is_found_with_an_input(need, tmp_path, body, what, traps):
    need("cc")
    header = read_header(
        write(tmp_path, f"#include <stdint.h>\nint f(int a, int b) {{ {body} }}"),
        Options(flags=TRAPS),
    )
    behaviour = lower(header, header.functions["f"])
    examples = {
        event.what: example
        for event, when in behaviour.faults("undefined")
        if (example := find(when))
    }
    (example,) = [example for text, example in examples.items() if what in text]
    if traps:
        with pytest.raises(CrashError):
            CompiledFunctions(header, [behaviour.interface]).call(
                "f", {s: example[n] for s, n in behaviour.inputs.items()}
            )


def test_what_is_not_lowered_is_refused_by_name(need, tmp_path):
    need("cc")
    bodies = {
        "goto done; done: return a;": "goto",
        "return a * 1.5;": "1.5",
        "return a ? NAME(a - 1) : 0;": "recursion",
        "return outside(a);": "outside",
        "return counter;": "counter",
        "static int n; return n++;": "outlives",
        "return a++ + a;": "no fixed order",
        "return a = a++;": "twice",
        "return (long)&a;": "used as a number",
        "return *(int *)0x1000;": "made from an integer",
        "int b __attribute__((mode(QI))) = a; return b;": "mode",
        '__asm__("" : "+r"(a)); return a;': "__asm__",
        "switch (a) { case 0: return 1; if (0) { case 1: return 2; } } return 3;": "label",
        "int b = 1, *p = a ? &a : &b; return *p;": "pointer",
    }
    source = "#include <stdint.h>\nint outside(int); int counter = 1;\n"
    source += "\n".join(
        f"int NAME(int a) {{ {b} }}".replace("NAME", f"f{n}") for n, b in enumerate(bodies)
    )
    header = read_header(write(tmp_path, source))
    for n, cause in enumerate(bodies.values()):
        with pytest.raises(UnsupportedError, match=rf"t\.h:{n + 3}: .*{cause}"):
            lower(header, header.functions[f"f{n}"])
