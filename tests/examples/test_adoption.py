"""Real descriptors from the headers that Debian installs: drafted, checked and decoded."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.headers.struct_sweep import compiled_differences, sweep
from tests.headers.support import compile_and_run, named, report
from tilewire.catalog import Catalog

# The edits are patterns, so that none quotes the header: swap, resize, sign and byte order.
STRUCTS = {
    "linux/io_uring.h": ("struct io_uring_sqe", "opcode", "flags", "len"),
    "linux/virtio_ring.h": ("struct vring_desc", "flags", "next", "len"),
    "linux/idxd.h": ("struct dsa_hw_desc", "int_handle", "rsvd1", "xfer_size"),
    "hsa/hsa.h": ("hsa_kernel_dispatch_packet_t", "grid_size_x", "grid_size_y", "grid_size_z"),
    "infiniband/mlx5dv.h": ("struct mlx5_wqe_ctrl_seg", "signature", "fm_ce_se", "imm"),
}


@pytest.fixture
def installed(need):
    need("gcc")

    def find(name):
        path = Path("/usr/include", name)
        return path if path.is_file() else pytest.skip(f"needs {path}")

    return find


def drafted(tilewire, header, schema, *options):
    assert tilewire("init", header, "--name", "real", "-o", schema, *options).exit_code == 0
    assert report(tilewire, "check", header, "--schema", schema)[0] == 0
    return Catalog([schema])["real"]


def edits_of(text, struct, one, other, word):
    """Each edited text, under the rule that must catch it."""
    start = re.search(rf"\b{struct.split()[-1].removesuffix('_t')}\w* {{", text).start()
    before, body = text[:start], text[start:]
    names = {one: other, other: one}
    swapped = re.sub(rf"\b({one}|{other});", lambda m: f"{names[m[1]]};", body, count=2)
    yield "member-moved", before + swapped
    declaration = re.search(rf"(\w+)\s+{word};", body)
    order = "unsigned" if "be" in declaration[1] else "other_be32"
    types = {
        "member-resized": "unsigned short",
        "member-type": "signed_be32" if "be" in declaration[1] else "int",
    }
    for rule, kind in (types | {"member-byte-order": order}).items():
        typedefs = "typedef unsigned other_be32; typedef int signed_be32;\n"
        yield rule, typedefs + before + body.replace(declaration[0], f"{kind} {word};", 1)


@pytest.mark.parametrize("name", STRUCTS)
def test_a_real_struct(tilewire, installed, tmp_path, name):
    header, schema, struct = installed(name), tmp_path / "real.py", STRUCTS[name][0]
    family = drafted(tilewire, header, schema, "--struct", struct)
    assert compiled_differences(header, {struct: family}, tmp_path) == {struct: []}
    edits = list(edits_of(header.read_text(), *STRUCTS[name]))
    rule, text = edits[list(STRUCTS).index(name) % len(edits)]  # one each, for time's sake
    (copy := tmp_path / header.name).write_text(text)
    status, findings = report(tilewire, "check", copy, "--schema", schema, "-I", header.parent)
    assert (status, rule in {finding["rule"] for finding in findings}) == (1, True)


def test_nvmes_64_bit_capabilities_register(tilewire, installed, tmp_path):
    header, schema = installed("nvme/types.h"), tmp_path / "real.py"
    drafted(tilewire, header, schema, "--prefix", "NVME_CAP_")
    names = ["MQES", "CQR", "AMS", "TO", "DSTRD", "NSSRC", "CSS", "BPS", "MPSMIN", "MPSMAX", "CRMS"]
    value = 0x629F6FBED82C07CD
    prints = "".join(f'printf("%d ", (int)NVME_CAP_{name}({value}ull));' for name in names)
    printed = compile_and_run(
        tmp_path, f'#include <stdio.h>\n#include "{header}"\nint main() {{ {prints} }}'
    )
    (tmp_path / "cap.bin").write_bytes(value.to_bytes(8, "little"))
    result = tilewire(
        "decode", "real", tmp_path / "cap.bin", "--schema", schema, "--format", "json"
    )
    fields = json.loads(result.stdout)[0]["fields"]
    assert [fields[name.lower()] for name in names] == list(map(int, printed.split()))
    # Each edit is to another field, so that one run shows them all.
    edits = {
        r"(CAP_MPSMIN_SHIFT\s*=) 48": r"\1 52",  # swapped with the next
        r"(CAP_MPSMAX_SHIFT\s*=) 52": r"\1 48",
        r"(CAP_DSTRD_MASK\s*=) 0xf": r"\1 0x7",  # resized
        r"(CAP_TO\(cap\))(.*)": r"\1 ((signed char)\2)",  # signed
        r"(CAP_MQES\(cap\))(.*)": r"\1 __builtin_bswap16(\2)",  # byte-swapped
        r"(CAP_CMBS\(cap\).*)CMBS": r"\1PMRS",  # the getter of its neighbour
    }
    text = header.read_text()
    for pattern, replacement in edits.items():
        text = re.sub(pattern, replacement, text, count=1)
    (copy := tmp_path / "types.h").write_text(text)
    status, findings = report(tilewire, "check", copy, "--schema", schema, "--no-hazards")
    constants = ["MPSMIN_SHIFT", "MPSMAX_SHIFT", "DSTRD_MASK"]
    getters = ["MPSMIN", "MPSMAX", "DSTRD", "TO", "MQES", "CMBS"]
    assert (status, set(named(findings))) == (
        1,
        {("constant-changed", f"NVME_CAP_{name}") for name in constants}
        | {("function-differs", f"NVME_CAP_{name}") for name in getters},
    )


def test_a_part_of_the_sweep(installed, tmp_path):
    outcomes = [outcome for _, outcome, _ in sweep(installed("linux/tcp.h"), tmp_path)]
    assert (len(outcomes) > 3, set(outcomes)) == (True, {"right"})


@pytest.mark.parametrize(
    ("schema", "name", "checked"),
    [
        ("io_uring/sqe.py", "linux/io_uring.h", "13 members as in sqe"),
        ("mlx5/ctrl.py", "infiniband/mlx5dv.h", "1 of 1 function proved"),
    ],
)
def test_the_examples(tilewire, installed, root, tmp_path, schema, name, checked):
    schema = root / "examples" / schema
    shutil.copy(installed(name), tmp_path)
    commands = re.findall(r"^    tilewire (.*) --schema", schema.read_text(), re.M)
    results = [tilewire(*command.split(), "--schema", schema) for command in commands]
    assert [result.exit_code for result in results] == [0, 0], results[-1].output
    assert checked in results[0].stdout
    run = ("vectors", "run", "--family", schema.stem, "--testee", "c", "--headers", tmp_path)
    result = tilewire(*run, "--schema", schema)
    assert (result.exit_code, " real headers" in result.stdout) == (0, True), result.stdout
