"""Random headers, each with C code that prints all that a user of it could observe.

A header is a function of named choices. An edit changes one choice, so both versions compile.
Every name begins with `w_` or `W_`, so that a judge can put many headers in one program.
"""

from typing import NamedTuple

from hypothesis import strategies as st

TYPES = (
    *("uint32_t", "unsigned", "int32_t", "uint8_t", "unsigned char", "char", "int8_t", "uint16_t"),
    *("uint64_t", "unsigned long long", "unsigned long", "uintptr_t", "size_t", "w_addr_t"),
)
UNSIGNED = ("uint32_t", "unsigned", "uint64_t", "unsigned long", "size_t", "w_addr_t", "uint16_t")
CONDITIONS = (
    *("#ifdef __riscv", "#if defined(__riscv)", "#if defined(__riscv) && defined(W_WIDE)"),
    *("#if __SIZEOF_POINTER__ == 4", "#ifndef __riscv", "#if W_DEPTH > 2", "#ifdef __i386__"),
)
FOURS = ("4", "0x4", "4u", "(1 << 2)", "4UL", "sizeof(int)", "(sizeof(long) / 2)", "(W_DEPTH * 2)")
OTHERS = (
    *("8", "sizeof(void *)", "(W_BASE + 4)", "~0UL", "~0ULL", "((char)200)", "((int8_t)200)"),
    *("(1UL << 32)", "(1ULL << 32)", "UINT64_C(0x100000000)"),
)
OPERATORS = ("+", "-", "|", "^", "&", "*")
SCALINGS = (
    *("({} * 4u)", "({} << 2)", "({} << 3)", "({} & 0xFFu)", "({} % 256u)", "({} >> 8)"),
    *("({} / 256u)", "((unsigned long){} * 16 / 16)", "((uint64_t){} * 16 / 16)", "({} + W_BASE)"),
    "({} + 0u)",
)


class Header(NamedTuple):
    main: str
    included: str
    """The text of `part.h`."""
    values: str
    """Rows `ROW(label, constant expression)`."""
    calls: str
    """Statements that print results and written bytes."""


class Edit(NamedTuple):
    choice: str
    header: Header


class Builder:
    def __init__(self, pick):
        self.pick = pick
        self.main, self.included, self.values, self.calls = [], [], [], []

    def build(self):
        self.macros()
        sections = (self.constants, self.enumeration, self.structs, self.union, self.functions)
        for section in sections:
            if self.pick(f"has {section.__name__}", (True, False), fixed=True):
                section()
        self.main.append(self.pick("comment", ("", "/* a remark */")))
        self.values.append('ROW("later", sizeof(struct { char a; int b; }))')
        main = ["#ifndef W_H", "#define W_H", "#include <stddef.h>", "#include <stdint.h>"]
        parts = ([*main, *self.main, "#endif"], self.included, self.values, self.calls)
        return Header(*("\n".join(filter(None, lines)) + "\n" for lines in parts))

    def observe(self, expression):
        self.values.append(f'ROW("{expression}", {expression})')

    def macros(self):
        pick, main = self.pick, self.main
        main.append(pick("wide", ("", "#define W_WIDE 1")))
        depth = f"#define W_DEPTH {pick('depth', ('2', '0x2', '3'))}"
        is_default = pick("default", (False, False, True))
        main.append(f"#ifndef W_DEPTH\n{depth}\n#endif" if is_default else depth)
        base = f"#define W_BASE {pick('base', ('0', '0x0', '16'))}"
        address = f"typedef {pick('address', UNSIGNED[:5])} w_addr_t;"
        where = pick("where", ("main", "included", "main", "arm", "included in an arm"))
        if where == "main":
            main += [base, address]
        elif where == "included":
            main.append('#include "part.h"')
            self.included += [base, address]
        else:
            other = [
                f"#define W_BASE {pick('other base', ('64', '0x40', '0'))}",
                f"typedef {pick('other address', ('uint32_t', 'uint64_t'))} w_addr_t;",
            ]
            if where != "arm":
                self.included, other = other, ['#include "part.h"']
            main += [pick("base condition", CONDITIONS), *other, "#else", base, address, "#endif"]
        for expression in ("W_DEPTH", "W_BASE", "sizeof(w_addr_t)"):
            self.observe(expression)

    def constants(self):
        for name in ("W_FIRST", "W_SECOND"):
            self.main.append(f"#define {name} {self.pick(name, FOURS + OTHERS)}")
            self.observe(name)

    def enumeration(self):
        pick = self.pick
        names = ["W_OP_READ", *pick("inserted", ((), ("W_OP_PEEK",))), "W_OP_WRITE"]
        names += pick("appended", ((), ("W_OP_SYNC",)))
        first = pick("first op", ("", " = 0", " = 1", " = W_BASE"))
        self.main.append(f"enum w_op {{ {names[0]}{first}, {', '.join(names[1:])}, W_OP_COUNT }};")
        for name in names:
            self.observe(name)

    def member(self, record, label, name):
        """One member's declaration, and the rows that observe it."""
        pick = self.pick
        shape = pick(f"{label} shape", ("plain", "plain", "array", "bits", "pointer"))
        place = f"((({record} *)0)->{name})"
        if shape == "bits":
            kind = pick(f"{label} unit", ("uint32_t", "unsigned", "uint8_t", "uint64_t", "int"))
            self.calls.append(f'BITS("{record}.{name}", {record}, {name});')
            return f"{kind} {name} : {pick(f'{label} width', (3, 5, 8))};"
        self.observe(f"offsetof({record}, {name})")
        self.observe(f"sizeof{place}")
        if shape == "pointer":
            return f"void *{name};"
        length = f"[{pick(f'{label} length', ('2', '3', 'W_DEPTH'))}]" * (shape == "array")
        self.observe(f"(__typeof__({place}{'[0]' * bool(length)}))-1 < 0")
        return f"{pick(f'{label} type', TYPES)} {name}{length};"

    def structs(self):
        pick, record = self.pick, "struct w_job"
        members = [self.member(record, name, name) for name in ("op", "length", "address")]
        if pick("swapped", (False, True)):
            members[:2] = members[1::-1]
        if pick("filled", (False, True)):
            members.insert(1, f"{pick('filler type', ('uint8_t', 'uint32_t'))} extra;")
            self.observe(f"offsetof({record}, extra)")
        spare = ("uint32_t reserved[2];", "uint32_t flags, reserved;", "uint64_t cookie;", "")
        members.append(pick("spare", spare))
        if (position := pick("optional member", (None, None, None, 0, 1, 2))) is not None:
            members.insert(position, f"{pick('member condition', CONDITIONS)}\nuint32_t x;\n#endif")
        packing = pick("packing", ("", "", "attribute", "1", "4", "aligned", "unpopped"))
        attribute = {"attribute": "packed", "aligned": "aligned(8)"}.get(packing)
        opening = {"1": "1", "4": "4", "unpopped": "1"}.get(packing)
        self.main += [
            opening and f"#pragma pack(push, {opening})",
            f"{record} {{",
            *members,
            f"}} __attribute__(({attribute}));" if attribute else "};",
            "#pragma pack(pop)" * packing.isdigit(),
        ]
        self.observe(f"sizeof({record})")
        self.observe(f"_Alignof({record})")
        if pick("has outer", (False, True), fixed=True):
            tag = pick("tag", ("w_ring ", ""))
            head = self.member("w_ring_t", "head", "head")
            self.main.append(f"typedef struct {tag}{{ {head} {record} jobs[2]; }} w_ring_t;")
            self.observe("offsetof(w_ring_t, jobs)")
            self.observe("sizeof(w_ring_t)")

    def union(self):
        arms = [f"{self.pick(f'{name} type', TYPES)} {name};" for name in ("word", "part")]
        if self.pick("arms swapped", (False, True)):
            arms.reverse()
        self.main.append(f"union w_cell {{ {' '.join(arms)} }};")
        self.observe("sizeof(union w_cell)")
        self.observe("sizeof(((union w_cell *)0)->word)")
        self.observe("sizeof(((union w_cell *)0)->part)")
        self.calls.append('{ static union w_cell u = { -2 }; dump("cell", &u, sizeof u); }')

    def expression(self, label, first, second):
        left = self.pick(f"{label} left", SCALINGS).format(first)
        operator = self.pick(f"{label} operator", OPERATORS)
        if self.pick(f"{label} commuted", (False, True)):
            return f"({second} {operator} {left})"
        return f"({left} {operator} {second})"

    def functions(self):
        pick = self.pick
        kind = pick("function", ("macro", "pure", "writer", "flexible"), fixed=True)
        if kind == "macro":
            self.main.append(f"#define W_PACK(a, b) {self.expression('macro', '(a)', '(b)')}")
            for a, b in (("uint32_t", "uint32_t"), ("uint64_t", "uint32_t")):
                self.calls.append(f'EACH show("W_PACK {a}", W_PACK(({a})a, ({b})b));')
        elif kind == "pure":
            result, first = pick("result", UNSIGNED), pick("parameter", UNSIGNED[:6])
            guard = pick("guard", ("", "if (b > 255) return 0; ", "if (b >= 256) return 0; "))
            body = f"{guard}return {self.expression('pure', 'a', 'b')};"
            self.main.append(f"static inline {result} w_pack({first} a, uint32_t b) {{ {body} }}")
            self.calls.append('EACH show("w_pack", w_pack(a, b));')
        else:
            tail = "uint32_t words[];" if kind == "flexible" else "uint32_t words[2];"
            self.main.append(f"struct w_msg {{ uint8_t op; uint32_t size; {tail} }};")
            steps = [
                pick("cleared", ("", "__builtin_memset(m, 0, sizeof *m);")),
                pick("op stored", ("m->op = b;", "m->op = b & 0xFF;", "m->op = b & 0x7F;", "")),
                pick(
                    "size stored", ("m->size = 8;", "m->size = sizeof(long);", "m->size = 2 * 4;")
                ),
                f"m->words[{pick('index', ('0', '1', 'b & 1'))}] =",
                f"{self.expression('word', 'a', 'b')};",
            ]
            head = "static inline void w_put(struct w_msg *m, uint32_t a, uint32_t b)"
            self.main.append(f"{head} {{ {' '.join(steps)} }}")
            self.calls.append('EACH { fill(); w_put((void *)room, a, b); dump("put", room, 24); }')


@st.composite
def edited_headers(draw, edit_count):
    """A header, and some edits of one choice each."""
    chosen, sizes = {}, {}

    def build(changed):
        def pick(label, options, fixed=False):
            if label not in chosen:
                chosen[label] = draw(st.integers(0, len(options) - 1))
            if not fixed and not changed:
                sizes[label] = len(options)
            return options[(chosen[label] + changed.get(label, 0)) % len(options)]

        return Builder(pick).build()

    header, edits = build({}), {}
    for label in draw(st.permutations(sorted(sizes)))[:edit_count]:
        step = draw(st.integers(1, sizes[label] - 1))
        if (edited := build({label: step}))[:2] != header[:2]:
            edits[label] = Edit(label, edited)
    return header, list(edits.values())
