"""Draft, check and decode every fixed-size struct of some headers, with the compiler as judge.

    python -m tests.headers.struct_sweep /usr/include/linux

Each header is read once, and one program is compiled for all its structs. The program prints each
member of random bytes. It also asks GCC which bits are padding, so that a dropped member shows.
"""

import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import construct

from tilewire.errors import TilewireError
from tilewire.report import Status, exit_code
from tilewire_headers.check.run import check_headers
from tilewire_headers.drafting.draft import draft_schema
from tilewire_headers.reader import read_header
from tilewire_headers.reader.leaves import struct_leaves

BIG_ENDIAN = r"(typedef [\w ]+ (?:__be16|__be32|__be64|in_port_t|in_addr_t));"
PRELUDE = """
int printf(const char *, ...);
static void sweep_fill(void *to, unsigned long size, unsigned seed) {
    for (unsigned char *byte = to; size--; seed = seed * 1103515245u + 12345u) {
        *byte = seed >> 16;
        printf("%02x", *byte++);
    }
}
static void sweep_dump(void *from, unsigned long size) {
    printf(" ");
    for (unsigned char *byte = from; size--;) printf("%02x", *byte++);
    printf("\\n");
}
static void sweep_show(int negative, unsigned long long value) {
    printf(negative ? " %lld" : " %llu", value);
}
#define SWEEP_FIELD(x) sweep_show((x) < 0, (unsigned long long)(x));
#define SWEEP_INT(x) if (!__builtin_has_attribute(x, may_alias)) SWEEP_FIELD(x) \\
    else sweep_show(0, __builtin_bswap64((unsigned long long)(x)) >> (64 - 8 * sizeof(x)));
#define SWEEP_BITS(x) { long long b = 0; __builtin_memcpy(&b, &(x), sizeof(x)); sweep_show(0, b); }
"""


def compiled_differences(header, families, folder):
    """For each struct's name, how its family decodes random bytes otherwise than compiled C."""
    text = subprocess.run(["cc", "-E", "-P", header], capture_output=True, text=True).stdout
    # An attribute with no effect here marks the big-endian types, so GCC says which members are.
    text = re.sub(BIG_ENDIAN, r"\1 __attribute__((may_alias));", text)
    sampled = {name: _sampled(family) for name, family in families.items()}
    code = [text, PRELUDE, "int main(void) {"]
    for name, slots in sampled.items():
        code.append(
            f"{{ static {name} s; sweep_fill(&s, sizeof s, {random.Random(name).getrandbits(31)});"
        )
        code += [_printing(slot) for slot in slots]
        code.append("__builtin_memset(&s, 255, sizeof s); __builtin_clear_padding(&s);")
        code.append("sweep_dump(&s, sizeof s); }")
    (folder / "sweep.c").write_text("\n".join([*code, "}"]))
    subprocess.run(["gcc", "-w", folder / "sweep.c", "-o", folder / "sweep"], check=True)
    lines = subprocess.check_output(folder / "sweep", text=True).splitlines()
    found = {}
    for (name, slots), line in zip(sampled.items(), lines, strict=True):
        raw, *values, used = line.split()
        family = families[name]
        variant = family.variants[0]
        if len(raw) != 2 * family.size_bytes:
            found[name] = [f"it is {family.size_bytes} bytes, and C has {len(raw) // 2}"]
            continue
        decoded = variant.values(family.decode(bytes.fromhex(raw)))
        found[name] = [
            f"{slot.name} is {decoded[slot.name]}, and C has {value}"
            for slot, value in zip(slots, values, strict=True)
            if decoded[slot.name] != int(value)
        ]
        ours = 0
        for at, _, width in (piece for slot in variant.slots.values() for piece in slot.pieces):
            ours |= (1 << width) - 1 << at
        # GCC 12 clears the wrong bits around an array of structs, and a union's bit-fields.
        misleads = any("]." in n or (s.arms and s.width_bits % 8) for n, s in variant.slots.items())
        if not misleads and ours != int.from_bytes(bytes.fromhex(used), "little"):
            found[name].append("its fields do not cover the bits that are no padding")
    return found


def _sampled(family):
    """Every field but the middle of long arrays."""
    slots = list(family.variants[0].slots.values())
    last = {tuple(p for p in s.path if isinstance(p, str)): s for s in slots}
    near = [s for s in slots if all(isinstance(p, str) or p < 2 for p in s.path)]
    return list({slot.name: slot for slot in (*near, *last.values())}.values())


def _printing(slot):
    is_bit_field = isinstance(slot.construct, construct.BitsInteger)
    kind = "BITS" if slot.kind == "float" else "FIELD" if is_bit_field else "INT"
    return f"SWEEP_{kind}(s.{slot.name})"


def struct_names(header):
    """The fixed-size structs that a header defines. Tags are taken from its tokens alone."""
    own = " ".join(t.text for t in header.source.tokens if t.place.file == header.name)
    names = [f"struct {tag}" for tag in re.findall(r"\bstruct (\w+) \{", own)]
    names += [n for n, r in header.records.items() if r.place.file == header.name and " " not in n]
    for name in dict.fromkeys(names):
        record = header.records.get(name)
        leaves = struct_leaves(record, expand_arrays=False) if record else ()
        if not any(leaf.flexible for leaf in leaves):
            yield name


def sweep(path, folder):
    """The outcome for each struct of one header: `right`, `refused` or `wrong`, and why."""
    header = read_header(path)
    families = {}
    for name in struct_names(header):
        try:
            module = {}
            exec(draft_schema(header, name="swept", struct=name).text, module)
        except TilewireError as error:
            yield name, "refused", str(error)
            continue
        with mock.patch("tilewire_headers.check.reading.read_header", return_value=header):
            rows = check_headers([path], [module["FAMILY"]])
        if exit_code(row.status for row in rows):
            bad = (
                f for r in rows for f in r.findings if f.status in (Status.FAILS, Status.UNCHECKED)
            )
            yield name, "draft fails check", str(next(bad, "nothing was checked"))
        else:
            families[name] = module["FAMILY"]
    for name, found in compiled_differences(path, families, folder).items() if families else ():
        yield name, "wrong" if found else "right", "; ".join(found[:3])


def main(*paths):
    counts = Counter()
    files = [f for p in map(Path, paths) for f in (sorted(p.rglob("*.h")) if p.is_dir() else [p])]
    with tempfile.TemporaryDirectory() as folder:
        for path in files:
            if not re.search(r"\bstruct\b[^;(]*\{", path.read_text(errors="replace")):
                continue
            if subprocess.run(["cc", "-fsyntax-only", path], capture_output=True).returncode:
                counts["headers that do not compile alone"] += 1
                continue
            counts["headers"] += 1
            try:
                for name, outcome, why in sweep(path, Path(folder)):
                    counts[outcome] += 1
                    if outcome != "right":
                        print(f"{path}: {name}: {outcome}: {why}", flush=True)
            except (TilewireError, subprocess.CalledProcessError) as error:
                counts["headers that were not judged"] += 1
                print(f"{path}: not judged: {error}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
