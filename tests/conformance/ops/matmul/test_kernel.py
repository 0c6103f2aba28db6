"""The matmul kernel through real descriptors."""

import struct
from itertools import product

import numpy as np
import pytest

from tests.conformance.device.bench import Bench, kinds, only, small_integers, triad
from tilewire import CannotCheckError
from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.formats import unpack_tiles
from tilewire.staging import Image, Program
from tilewire_conformance.device import NotModelledError
from tilewire_conformance.models import open_device, run_op
from tilewire_conformance.ops.matmul import kernel

PASSES = [
    (rows, columns) for rows, columns in product(range(1, 9), repeat=2) if rows * columns <= 8
]


def normal(rows, inner, columns):
    rng = np.random.default_rng(7)
    return {"a": rng.standard_normal((rows, inner)), "b": rng.standard_normal((inner, columns))}


def c_bytes(result):
    assert result.holds, result.problems
    return result.image.buffers["c"].read_bytes(result.device).tobytes()


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_every_legal_blocking_gives_the_same_c_and_reads_the_formulas_tiles(precision):
    arrays, seen = normal(5 * 32, 4 * 32, 7 * 32), set()
    for number, (rows, columns) in enumerate(PASSES):
        options = {
            "row_block": rows,
            "column_block": columns,
            "depth": (1, 2, 4)[number % 3],
            "order": ("n-major", "k-major")[number % 2],
            "c_format": "fp32",
        }
        result = run_op("matmul", arrays, options=options, precision=precision)
        seen.add(c_bytes(result))
        expected = {"a_tiles": 5 * -(-7 // columns) * 4, "b_tiles": -(-5 // rows) * 7 * 4}
        assert result.device.traces[0].counts == {**expected, "c_tiles": 35}
    assert (len(PASSES), len(seen)) == (20, 1)


@pytest.mark.parametrize("precision", ["fp64", "fp32", "tf32", "tensix"])
def test_slices_together_equal_the_whole_byte_for_byte(precision):
    arrays = normal(70, 64, 7 * 32)
    options = {"weights": "bfp8", "c_format": "fp32"}
    runs = [
        run_op("matmul", arrays, options={**options, "cores": cores}, precision=precision)
        for cores in (1, 3, 7, 8)
    ]
    assert [len(result.device.traces) for result in runs] == [1, 3, 7, 1]
    assert len(set(map(c_bytes, runs))) == 1


@pytest.mark.parametrize("name", ["bf16_bf16", "bf16_bfp8", "bf16_bfp4", "long_bf16_bfp8"])
def test_run_gives_the_bits_of_the_simulator(name, golden, tilewire, tmp_path):
    data, weights = np.load(golden / "tensix" / f"matmul_{name}.npz"), name[-4:]
    a, b = (
        unpack_tiles(data["in0"][0][None], "bf16"),
        unpack_tiles(data["in1"][0][:, None], weights),
    )
    np.savez(tmp_path / "in.npz", a=a, b=b)
    common = ("run", "matmul", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    common += ("--weights", weights, "--precision", "tensix")

    def words(*options):
        assert tilewire(*common, *options).exit_code == 0
        c = np.load(tmp_path / "out.npz")["c"]
        return c.view(np.uint32).reshape(2, 16, 2, 16).swapaxes(1, 2).ravel().tolist()

    dst = data["dst"][0]
    assert words() == ((dst[3] + 0x8000) & 0xFFFF0000).tolist(), "the packer's ties go away"
    for number, fidelity in enumerate(["lofi", "hifi2", "hifi3", "hifi4"]):
        assert words("--c-format", "fp32", "--fidelity", fidelity) == dst[number].tolist()


def test_the_worked_column_slice_from_its_words():
    words = "3 20 7 1E 1 100000 1F 1 13B800 20 1 103800 8 1 0 20002"
    block = struct.pack("<16I", *(int(word, 16) for word in words.split()))
    image, a, b = Image(), small_integers((96, 1024), 1), small_integers((1024, 640), 2)
    image.upload("a", a, "bf16", at=(30, 1), address=0x100000)
    image.upload("b", b, "bfp8", at=(31, 1), address=0x100000, column_major=True)
    c = image.allocate("c", (96, 640), "bf16", at=(32, 1), address=0x100000)
    image.send(image.load(triad("rtriad_bfp8")), Descriptor(8, a2=0x14), block=block)
    device = open_device().run(image).check()
    expected = np.zeros((96, 640))
    expected[:, 224:448] = (a @ b)[:, 224:448]
    assert (c.read(device) == expected).all()
    (trace,) = device.traces
    assert list(trace.descriptor) == [8, 0x9E376B8D, 0x179000, 0, 0x14, 0, 0, 0]
    assert (trace.counts["a_tiles"], trace.counts["b_tiles"]) == (384, 448)
    order = kernel.output_tiles(trace.block, trace.descriptor, *kernel.write_order(trace.block))
    assert order.tolist() == [
        *(0, 1, 20, 21, 2, 3, 22, 23, 4, 5, 24, 25, 6, 26, 40, 41, 42, 43, 44, 45, 46)
    ]


@pytest.mark.parametrize(
    ("a_pages", "fields", "fetched"),
    [
        (4, {}, 2 * 4),
        (8, {}, 2 * 3 * 4),
        (4, {"pipelined": 0}, 2 * 3 * 4),
        (4, {"row_block": 2}, 2 * 3 * 4),
    ],
)
def test_a_is_reused_only_from_a_buffer_of_exactly_kt_pages(a_pages, fields, fetched):
    bench = Bench.make((2, 4, 3), program=triad(a_pages=a_pages))
    device = bench.send(**{"pipelined": 1, "a_reuse": 1, **fields}).run().check()
    assert device.traces[0].counts["a_tiles"] == fetched
    assert (bench.c.read(device) == bench.product).all()


def test_row0_fetches_half_tiles_and_loses_the_other_rows():
    bench = Bench.make((1, 2, 1))
    device = bench.send(pipelined=1, row0=1).run()
    assert device.traces[0].accesses[0].size_bytes == 2 * 1024
    c = bench.c.read(device)
    assert (c[:16] == bench.product[:16]).all()
    assert not c[16:].any()
    assert kinds(device) == {"live-rows-dropped"}


def test_the_stash_copies_b_into_l1_and_changes_no_result():
    bench = Bench.make()
    stash = bench.image.allocate_bytes("stash", bench.b.size_bytes, at=bench.core)
    device = bench.send(pipelined=1, words={"a1": 1 << 31 | stash.address // 16}).run().check()
    assert (stash.read_bytes(device) == bench.b.read_bytes(device)).all()
    assert (bench.c.read(device) == bench.product).all()


@pytest.mark.parametrize(
    ("program", "fields", "rule", "error"),
    [
        (triad("rtriad_mixw"), {"top_flag": 1, "tile_rows": 0}, "mixed-build-has-no-top-flag", 7),
        (triad(), {"tile_inner": 0}, "has-tiles", 7),
        (triad(), {"column_block": 8}, "pass-fits-dst", 7),
        (triad(a_pages=3), {"depth": 2}, "chunks-fit-buffers", 7),
        (triad(), {"cooperative": 1, "column_block": 2}, "cooperation-is-unblocked", 7),
        (triad(), {"cooperative": 1}, "cooperation-matches-role", 8),
        (triad("rtriad_bfp8_swiglu"), {"swiglu": 1}, "fusion-is-pipelined", 7),
        (triad(b_pages=1), {"pipelined": 1}, "", 6),
    ],
)
def test_refusals(program, fields, rule, error):
    bench = Bench.make(program=program)
    device = bench.send(**fields).send().run()
    assert [(f.kind, f.rule) for f in device.findings] == [("refused", rule)]
    assert (device.queues[bench.core].control().error, len(device.traces)) == (error, 1)
    assert not bench.c.read(device).any()


def test_a_starved_reader_exits_with_no_error_and_never_completes():
    bench = Bench.make()
    device = bench.send(words={"a1": 2}).run()
    assert only(device, "rule").rule == "reader-is-not-starved"
    assert only(device, "incomplete").field == "a1"
    control = device.queues[bench.core].control()
    assert (control.error, control.completed_count) == (0, 0)
    assert not Bench.make().send(words={"a1": 3}).run().findings


@pytest.mark.parametrize(
    ("program", "fields", "name"),
    [
        (triad(moe=True), {"moe_indirect": 1}, "Bfp6_b"),
        (triad(cooperative=True), {"cooperative": 1}, "cooperative"),
        (triad(), {"red_no_wait": 1}, "red_no_wait"),
        (triad(), {"probe_no_compute": 1}, "probe_no_compute"),
    ],
)
def test_a_mode_that_is_not_modelled_is_named(program, fields, name):
    with pytest.raises(NotModelledError, match=f"descriptor 0 of core .*{name}.* is not modelled"):
        Bench.make((1, 2, 2), program=program).send(pipelined=1, **fields).run()


def test_a_build_that_leaves_a_rule_open_is_never_a_pass():
    with pytest.raises(CannotCheckError, match=r"build\.a_pages"):
        Bench.make(program=Program("matmul", {matmul.FAMILY: "rtriad"})).send().run()


@pytest.mark.parametrize(
    ("fields", "words", "cause", "is_right"),
    [
        ({"n_major": 0}, {}, "wrong-order", False),
        ({"weight_bfp4": 1}, {}, "bfp4-needs-mixed-build", True),
        ({}, {"a2": 1}, "pitch-covers-row", False),
        ({"a_address": 0x100020}, {}, "a-aligned", False),
        ({"c_address": 0xFFFFF000}, {}, "c-in-bank", False),
        ({"a_x": 17 + 64}, {}, "endpoints-fit-noc", True),
        ({"red_no_wait": 1}, {}, "no-fault-injection", True),
        ({"probe_no_write": 1}, {}, "no-timing-probe", False),
        ({"moe_indirect": 1}, {}, "moe-is-built", True),
        ({"swiglu": 1, "pipelined": 1, "tile_rows": 1}, {}, "fusion-is-built", False),
        (
            {"swiglu": 1, "residual_add": 1, "pipelined": 1, "tile_rows": 1},
            {},
            "one-fusion-at-most",
            False,
        ),
        ({"depth": 48}, {}, "depth-divides-inner", True),
    ],
)
def test_what_a_card_completes_in_silence_is_named(fields, words, cause, is_right):
    bench = Bench.make()
    device = bench.send(words=words, **fields).run()
    assert device.traces[0].outcome == "completed"
    assert cause in {finding.rule or finding.kind for finding in device.findings}
    assert (bench.c.read(device) == bench.product).all() == is_right


def test_a_column_stride_that_would_truncate_is_named():
    bench = Bench.make((1, 512, 2), program=triad(a_pages=512, b_pages=1024))
    assert "column-stride-fits" in {
        f.rule for f in bench.send(depth=512, column_block=2).run().findings
    }


def test_a_depth_that_falls_back_gets_the_next_descriptor_refused():
    bench = Bench.make((1, 4, 1), program=triad(a_pages=8, b_pages=8))
    assert (
        not Bench.make((1, 4, 1), program=triad(a_pages=8, b_pages=8)).send(depth=4).run().findings
    )
    device = bench.send(tile_inner=3, depth=4).send(depth=4).run()
    assert [trace.outcome for trace in device.traces] == ["completed", "refused"]
    refusal = only(device, "refused")
    assert (refusal.rule, refusal.descriptor) == ("page-grid", 1)
    assert "stands at page 3" in refusal.message


def test_a_ragged_pass_pushes_whole_chunks_and_so_keeps_the_grid():
    bench = Bench.make((1, 1, 34), program=triad("rtriad_bfp8", b_pages=16), weights="bfp8")
    device = bench.send(column_block=8).send(column_block=8).run().check()
    assert (bench.c.read(device) == bench.product).all()
