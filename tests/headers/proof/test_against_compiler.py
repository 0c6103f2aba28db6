"""Stored formulas against compiled C, on generated functions and macros.

TILEWIRE_PROVER_BATCHES sets how many batches are tried, for a longer run than the suite's.
"""

import hashlib
import math
import os
import re
import subprocess

import pytest
import z3
from hypothesis import Phase, assume, event, given, settings
from hypothesis import strategies as st

from tests.headers.proof import generated
from tests.headers.proof.test_equivalence import routine
from tests.headers.support import compile_and_run, write
from tilewire_headers.drift.formula import dump_formula, load_formula
from tilewire_headers.proof.macros import ARGUMENT_TYPES, any_argument
from tilewire_headers.proof.world import World, can_overlap, split_address
from tilewire_headers.reader import Options, read_header

BATCHES = settings(
    max_examples=int(os.environ.get("TILEWIRE_PROVER_BATCHES", 3)), phases=[Phase.generate]
)
EDGES = [0, 1, 2, 3, 7, 31, 32, 127, 128, 255, 2**15, 2**31 - 1, 2**31, 2**32 - 1, 2**63, -1, -2]
BASE, SIZE = 0x1000, 64
# Multiplying by an odd constant spreads the small numbers that Hypothesis favours over all 64 bits.
SCATTERED = st.integers(1, 2**64 - 1).map(lambda n: n * 0x9E3779B97F4A7C15 % 2**64)
NUMBERS = st.sampled_from([edge % 2**64 for edge in EDGES]) | SCATTERED
MEMORIES = st.binary(max_size=4).map(lambda seed: hashlib.shake_128(seed).digest(SIZE))


def known(term):
    return z3.simplify(term).as_long()


def run(formula, given, memory=b""):
    """A formula on known inputs, or None where it says that the C is undefined or stops."""
    world = World(
        lambda a, b: can_overlap(a, b, ()), formula.pointer_bits, formula.big_endian, math.inf
    )

    def byte(address):
        offset = known(address) - BASE
        return z3.BitVecVal(memory[offset] if 0 <= offset < len(memory) else 0, 8)

    def unknown(name):
        if name.startswith("&"):
            return z3.BitVecVal(0x100000 * (1 + int(name[2:].rstrip("+"))), formula.pointer_bits)
        return z3.BitVecVal(0, 8) if name == "memcmp" else given.get(name)

    world.memory = byte
    result = load_formula(dump_formula(formula)).run(world, unknown)
    return result if all(z3.is_false(z3.simplify(when)) for *_, when in result.faults) else None


def formulas(folder, sources):
    code = "\n".join(text.replace("NAME", f"f{n}") for n, text in enumerate(sources))
    header = read_header(write(folder, generated.PRELUDE + code + "\n"))
    found = {f"f{n}": routine(header, f"f{n}").meaning() for n in range(len(sources))}
    assert [reason for reason in found.values() if isinstance(reason, str)] == [], code
    return found


def check(folder, calls, expected):
    assume(calls)
    event("calls compared", len(calls))
    main = "\n".join(['#include "t.h"', "#include <stdio.h>", "int main(void) {", *calls, "}"])
    lines = compile_and_run(folder, main).splitlines()
    for call, line, wanted in zip(calls, lines, expected, strict=True):
        assert line == wanted, (call, (folder / "t.h").read_text())


@BATCHES
@given(st.lists(generated.functions, min_size=5, max_size=5), st.data())
def test_functions_leave_the_same_result_and_bytes(need, tmp_path_factory, sources, data):
    need("cc")
    folder, draw, calls, expected = tmp_path_factory.mktemp("functions"), data.draw, [], []
    for name, formula in formulas(folder, sources).items():
        for gap in (8, 20, 44):  # where q points: into the struct, into its tail, and past both
            memory, arguments = draw(MEMORIES), [BASE, BASE + gap, draw(NUMBERS), draw(NUMBERS)]
            values = [
                passed.integer().wrap(v) for passed, v in zip(formula.takes, arguments, strict=True)
            ]
            given = {f"in{n}": z3.BitVecVal(v, formula.takes[n].bits) for n, v in enumerate(values)}
            if result := run(formula, given, memory):
                world = result.world
                spots = (split_address(z3.BitVecVal(BASE + n, 64)) for n in range(0, SIZE, 8))
                words = [known(world.load("p0", spot, 8, world.writes)) for spot in spots]
                value = formula.gives.integer().wrap(known(result.result[0])) % 2**64
                expected.append("".join(f"{word:x} " for word in [value, *words]))
                calls.append(
                    f"{{ union {{ uint8_t b[{SIZE}]; unsigned long long w[8]; }} m = "
                    f"{{{{ {str(list(memory))[1:-1]} }}}}; "
                    f'printf("%llx ", (long long){name}((void *)m.b, m.b + {gap}, '
                    f"{arguments[2]}ull, {arguments[3]}ull)); "
                    'for (int i = 0; i < 8; i++) printf("%llx ", m.w[i]); puts(""); }'
                )
    check(folder, calls, expected)


@BATCHES
@given(st.lists(generated.macros, min_size=8, max_size=8), st.data())
def test_macros_give_the_same_value_and_type_for_any_arguments(
    need, tmp_path_factory, sources, data
):
    need("cc")
    folder, draw, calls, expected = tmp_path_factory.mktemp("macros"), data.draw, [], []
    for name, formula in formulas(folder, sources).items():
        for _ in range(4):
            given, declarations = {}, ""
            for position, letter in enumerate("ab"):
                unknowns, kind, _ = any_argument(str(position))
                index = draw(st.integers(0, 7))
                ctype = ARGUMENT_TYPES[index]
                value = ctype.wrap(draw(NUMBERS)) % 2**64
                given |= {
                    n: z3.substitute(t, (kind, z3.BitVecVal(index, 4))) for n, t in unknowns.items()
                }
                given[f"in{position}"] = z3.BitVecVal(value, 64)
                declarations += f"volatile {ctype} {letter} = {value}ull; "
            if result := run(formula, given):
                passed, (term, *flags) = formula.gives, result.result
                wide, signed = [z3.is_true(z3.simplify(flag)) for flag in flags] or [
                    passed.bits > 32,
                    passed.signed or passed.bits < 32,
                ]
                value = passed.integer().wrap(known(term)) % 2**64
                expected.append(f"{value:x} {8 if wide else 4} {int(signed)}")
                calls.append(
                    f"{{ {declarations} __auto_type r = +{name}(a, b); "
                    'printf("%llx %d %d\\n", (long long)r, (int)sizeof r, (__typeof__(r))-1 < 0); }'
                )
    check(folder, calls, expected)


ON_ANY_TARGET = {
    "union": "union u v = { .word = 0x11223344 }; return v.bytes[1] + v.halves[1];",
    "bits": "union u v = { .word = 0x89ABCDEF }; v.f.mid = 0x155; return v.word + v.f.top;",
    "copy": 'unsigned short h; __builtin_memcpy(&h, "abc" + 1, 2); return h;',
    "memory": "union u *p = (union u *)room; p->word = 0x01020304; p->f.mid = 5; "
    "return p->halves[0] * 3u + room[2];",
    "sign": "char c = 200; return c + '\\377';",
    "sizes": "return sizeof(long) * 100 + sizeof(void *) + (-1L < 1u) * 1000 + __builtin_clzl(1);",
}


@pytest.mark.parametrize("target", ["riscv32-unknown-elf", "powerpc64-unknown-linux"])
def test_other_targets_agree_with_what_clang_folds(need, tmp_path, target):
    need("clang")
    code = """
    union u { unsigned word; unsigned char bytes[4]; unsigned short halves[2];
              struct { unsigned low : 5, mid : 13; int top : 14; } f; };
    """
    code += "\n".join(
        f"unsigned f_{n}(unsigned char *room) {{ {b} }}" for n, b in ON_ANY_TARGET.items()
    )
    path, flags = write(tmp_path, code + "\n"), (f"--target={target}",)
    command = [
        "clang",
        *flags,
        "-w",
        "-O2",
        "-fno-strict-aliasing",
        "-S",
        "-emit-llvm",
        "-xc",
        path,
        "-o-",
    ]
    folded = re.findall(r"ret i32 (-?\d+)", subprocess.check_output(command, text=True))
    header = read_header(path, Options(compiler="clang", target=target))
    for name, value in zip(ON_ANY_TARGET, folded, strict=True):
        formula = routine(header, f"f_{name}").meaning()
        result = run(formula, {"in0": z3.BitVecVal(BASE, formula.pointer_bits)})
        assert known(result.result[0]) == int(value) % 2**32, name
