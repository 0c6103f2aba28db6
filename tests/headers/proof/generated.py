"""Hypothesis strategies for C functions and macros that use all that the prover lowers."""

from hypothesis import strategies as st

PRELUDE = """
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
struct s {
    uint8_t tag; int16_t half; uint32_t low : 3; int32_t mid : 11; uint32_t : 2, top : 16;
    union { uint32_t word; uint8_t bytes[4]; struct { uint16_t a, b; } pair; };
    uint16_t row[2][2];
};
struct m { struct s head; uint32_t tail[]; };
static const int16_t table[4] = { 3, -1, [3] = 700 };
static inline uint8_t bump(uint8_t *at, int by) { return *at += by; }
"""
TYPES = ["bool", "char", *(f"{u}int{n}_t" for u in ("", "u") for n in (8, 16, 32, 64))]
OPERATORS = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"]
TESTS = ["<", "<=", ">", ">=", "==", "!=", "&&", "||"]
BUILTINS = ["bswap16", "bswap32", "bswap64", "ffs", "ffsll", "clz", "ctzl", "popcount", "parityll"]


def joined(template, *parts):
    return st.tuples(*parts).map(lambda chosen: template.format(*chosen))


def one(*choices):
    return st.sampled_from(choices)


types = one(*TYPES)
literals = joined(
    "{}{}", one("0", "1", "3", "8", "31", "255", "0x8000", "0xFFFFFFFF"), one("", "", "u", "ll")
)


def expressions_over(leaves):
    return st.recursive(
        leaves | leaves | literals,
        lambda inner: st.one_of(
            joined("({} {} {})", inner, one(*OPERATORS), inner),
            joined("({} {} {})", inner, one(*TESTS), inner),
            joined("({} {} ({} & 15))", inner, one("<<", ">>"), inner),
            joined("({} {})", one(*"-~!+"), inner),
            joined("(({}){})", types, inner),
            joined("((__typeof__(+{})){})", inner, inner),
            joined("({} ? {} : {})", inner, inner | st.just(""), inner),
            joined("__builtin_{}({})", one(*BUILTINS, "clrsb", "abs"), inner),
            joined("table[{} & 3]", inner),
        ),
        max_leaves=5,
    )


variables = one("a", "b", "x")
members = joined(
    "{}{}",
    one("p->head.", "v.", "(a & 1 ? &v : &p->head)->"),
    one("tag", "half", "low", "mid", "top", "word", "pair.b")
    | joined("bytes[{} & 3]", variables)
    | joined("row[{} & 1][{} & 1]", variables, variables),
)
lvalues = st.one_of(
    variables,
    members,
    members,
    joined("{}[{} & 3]", one("q", "p->tail", "((uint16_t *)q)", "((int8_t *)&v.word)"), variables),
)
expressions = expressions_over(lvalues)
places = one(
    "q", "q + 3", "&v.word", "v.row", "&p->head.word", "p->tail", "(char *)p->head.row + 1"
)
sizes = one("1", "3", "4", "b & 3")
jumps = one("break", "continue")
SWITCH = "switch (+{}) {{ case 1: {} case 2 ... 40: {} break; default: x = 9; }}"
statements = st.recursive(
    st.one_of(
        joined("{} {}= {};", lvalues, one("", "", "", *OPERATORS), expressions),
        joined("{} = {};", lvalues, expressions),
        joined("{}++;", members),
        joined("memmove({}, {}, {});", places, places, sizes),
        joined("memset({}, {}, {});", places, variables, sizes),
        joined("x = bump({}, b & 63);", one("q + 1", "&v.tag", "p->head.bytes + 2")),
        joined(
            "x = __builtin_{}_overflow(+a, +b, &v.{});",
            one("add", "sub", "mul"),
            one("half", "word"),
        ),
        one(
            "v = p->head;",
            "q++;",
            "x = memcmp(q, v.bytes, 3) < 0;",
            "x = &v.row[1][a & 1] - v.row[1];",
        ),
    ),
    lambda inner: st.one_of(
        joined("{} {}", inner, inner),
        joined("if ({}) {{ {} }} else {{ {} }}", expressions, inner, inner),
        joined("if ({}) return {}; {}", expressions, expressions, inner),
        joined("for (int i = 0; i < 2; i++) {{ if ({}) {}; {} }}", expressions, jumps, inner),
        joined(SWITCH, variables, inner, inner),
    ),
    max_leaves=3,
)
functions = joined(
    "static inline {} NAME(struct m *p, uint8_t *q, {} a, {} b) {{ {} x = 1; struct s v = p->head; "
    "{} {} p->tail[4] = v.word ^ v.mid ^ v.row[0][0] << 3 ^ v.row[0][1] ^ v.tag; "
    "return {} ^ a ^ b ^ x; }}",
    *[types] * 4,
    statements,
    statements,
    expressions,
)
macros = joined(
    "#define NAME(a, b) ({})", expressions_over(one("(a)", "(b)", "((__typeof__(a))(b))"))
)
