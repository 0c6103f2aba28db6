"""Random structs are drafted and then edited. The compiler says which edits change the wire."""

from unittest import mock

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.headers.struct_sweep import compiled_differences
from tests.headers.support import write
from tilewire.report import exit_code
from tilewire_headers.check.run import check_headers
from tilewire_headers.drafting.draft import draft_schema
from tilewire_headers.reader import read_header

STRUCTS = 20
INTEGERS = {"__u8": 8, "__s8": 8, "__u16": 16, "__s16": 16, "__u32": 32, "__s32": 32, "__u64": 64}
TYPES = [*INTEGERS, "__be16", "__be32", "__be64", "__le32", "void *", "long", "char"]


def scalar(random, name):
    if random.random() < 0.35:
        kind = random.choice(list(INTEGERS))
        return f"{kind} {name} : {random.randint(1, INTEGERS[kind])};"
    return f"{random.choice(TYPES)} {name}{random.choice(['', '', '', '[2]', '[3]'])};"


def members(random, names, depth):
    """Source fragments, of which each scalar's is a pair of its name and its declaration."""
    for _ in range(random.randint(1, 4)):
        name = f"m{next(names)}"
        if depth and random.random() < 0.3:
            yield random.choice(["struct {", "union {"])
            yield from members(random, names, depth - 1)
            packing = random.choice(["", "__attribute__((packed))"])
            yield f"}} {packing} {random.choice(['', name])};"
        else:
            yield name, scalar(random, name)


def edit(random, parts):
    """Retype a scalar, or swap it with the next."""
    parts, at = list(parts), random.choice([n for n, p in enumerate(parts) if isinstance(p, tuple)])
    name, text = parts[at]
    if isinstance([*parts, ""][at + 1], tuple) and random.random() < 0.5:
        parts[at : at + 2] = parts[at + 1], parts[at]
    elif ":" in text:
        parts[at] = name, f"{random.choice(['__u64', '__s64'])} {name} : {random.randint(1, 9)};"
    else:
        parts[at] = name, f"{random.choice(TYPES)} {text[text.index(name) :]}"
    return parts


def source(structs):
    bodies = (" ".join(p if isinstance(p, str) else p[1] for p in parts) for parts in structs)
    lines = (f"struct s{number} {{ {body} }};" for number, body in enumerate(bodies))
    return "\n".join(["#include <linux/types.h>", *lines])


def statuses(path, families):
    with mock.patch("tilewire_headers.check.reading.read_header", return_value=read_header(path)):
        rows = {name: check_headers([path], [family]) for name, family in families.items()}
    return {name: exit_code(row.status for row in found) for name, found in rows.items()}


@settings(max_examples=2, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
def test_a_draft_is_right_and_no_edit_that_matters_passes(tmp_path_factory, need, random):
    need("gcc")
    folder = tmp_path_factory.mktemp("structs")
    structs = [list(members(random, iter(range(1000)), 2)) for _ in range(STRUCTS)]
    original, edited = source(structs), source(edit(random, parts) for parts in structs)
    path, families = write(folder, original), {}
    header = read_header(path)
    for name in (f"struct s{number}" for number in range(STRUCTS)):
        exec(draft_schema(header, struct=name).text, module := {})
        families[name] = module["FAMILY"]
    assert set(statuses(path, families).values()) == {0}
    assert not any(compiled_differences(path, families, folder).values())
    write(folder, edited)
    found = statuses(path, families)
    changed = [name for name, why in compiled_differences(path, families, folder).items() if why]
    assert changed
    # Each struct is a small case by itself, so a failure shows its two lines and is not shrunk.
    for name in changed:
        line = 1 + int(name.removeprefix("struct s"))
        assert found[name] == 1, [text.splitlines()[line] for text in (original, edited)]
