"""The fused, expert and router builds against what copies of upstream's C did on a host."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tilewire.families import matmul, vector
from tilewire.families.queue import QUEUE_BASE, StatusWord
from tilewire.formats import unpack_tiles
from tilewire.formats.bfp import fold_bfp6, unfold_bfp6
from tilewire.staging import Program
from tilewire_conformance.device import Queue
from tilewire_conformance.models import open_device
from tilewire_conformance.ops.matmul import experts, kernel, router, routing

CORE = (3, 3)
MAILBOX = QUEUE_BASE + 0x1000
UNWRITTEN = 0xFFFFFFFF
ROUTER_ARGUMENTS = (
    "candidates shared_column top_k slot_x slot_y slot_address scale_x scale_y scale_address "
    "expert_tiles shared_tiles"
)
EXPERT_ARGUMENTS = "slot_x slot_y slot_address expert_stride expert_count scratch_address"


@cache
def golden(name):
    return dict(np.load(Path(__file__).parents[2] / "golden" / "matmul_modes" / f"{name}.npz"))


def launched(name, **changes):
    device = open_device(precision="fp32")
    build = matmul.BUILDS[name]._replace(**changes)
    return device, Queue(device, CORE).launch(Program("matmul", {matmul.FAMILY: build}))


def submit(device, host, words, positions, **arguments):
    device.cores[CORE].positions.update(positions)
    block = matmul.decode(words.astype("<u4").tobytes())
    host.submit(matmul.FAMILY, block, **{name: int(word) for name, word in arguments.items()})
    host.step()


def merged(ranges):
    """(x, y, start, end) with those that touch or overlap joined."""
    found = []
    for x, y, start, end in sorted(ranges):
        if found and found[-1][:2] == (x, y) and start <= found[-1][3]:
            _, _, start, last = found.pop()
            end = max(end, last)
        found.append((x, y, start, end))
    return found


def recorded(transfers, case):
    rows = transfers[transfers[:, 0] == case, 1:].tolist()
    return merged((x, y, address, address + size) for x, y, address, size in rows)


def touched(device, *, is_write):
    accesses = [a for a in device.traces[0].accesses if a.is_write == is_write]
    return merged((*a.endpoint, *run) for a in accesses for run in a.runs)


def floats(words):
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        return np.asarray(words, np.uint32).view(np.float32).tolist()


def test_the_routing_arithmetic_has_upstreams_bits():
    data = golden("routing_math")
    x, sums = np.array(floats(data["x"])), np.array(floats(data["s"]))
    checks = [
        (routing.sigmoid, x, "sigmoid", np.full(x.shape, True)),
        (routing.falling_exp, -x, "exp", x <= 0),
        (routing.reciprocal, sums, "reciprocal", (sums >= 1) & (sums <= 8)),
    ]
    for function, arguments, name, in_domain in checks:
        assert in_domain.sum() > 1500
        got = routing.words_of([function(argument) for argument in arguments[in_domain].tolist()])
        assert got.tolist() == data[name][in_domain].tolist(), name
    assert router._to_bf16(data["x"]).tolist() == data["bf16"].tolist()


def test_the_same_experts_are_chosen_with_the_same_weights():
    names = ["logits", "candidates", "k", "red", "count", "index", "weight"]
    rows = zip(*(golden("route")[name].tolist() for name in names), strict=True)
    for logits, candidates, k, red, count, index, weight in rows:
        chosen = routing.route(list(enumerate(floats(logits[:candidates]))), min(k, 8), red)
        assert chosen == list(zip(index, weight, strict=True))[:count]


def test_the_fold_layout():
    data = golden("bfp6")
    assert np.array_equal(fold_bfp6(data["stream"]), data["fold"])
    assert np.array_equal(unfold_bfp6(data["fold"]), data["stream"])
    values = (
        unpack_tiles(data["stream"][None], "bfp6"),
        unpack_tiles(data["expanded"][None], "bfp8"),
    )
    assert np.array_equal(*values, equal_nan=True)


def test_the_fused_build_moves_the_same_bytes_and_refuses_the_same_blocks():
    data = golden("fused")
    for case, words in enumerate(data["parameters"]):
        pages, positions = data["buffers"][case].T.tolist()
        names = ["a_pages", "b_pages", "panel_pages", "residual_pages"]
        build = dict(zip(names, pages, strict=True), cooperative=bool(data["role"][case]))
        device, host = launched("rtriad_bfp8_swiglu", **build)
        device.write(CORE, vector.REPLICA_TABLE, data["table"][case])
        at = dict(zip(("a", "b", "panel", "residual"), positions, strict=True))
        submit(device, host, words, at, a1=data["a1"][case], a2=data["a2"][case])
        assert host.control().error == data["error"][case], case
        assert touched(device, is_write=False) == recorded(data["reads"], case), case
        assert touched(device, is_write=True) == recorded(data["writes"], case), case
        at = device.cores[CORE].positions
        assert [at["a"], at["b"], at["residual"]] == data["positions"][case].tolist(), case


@pytest.mark.parametrize("flag", ["red_no_wait", "red_a_reuse", "probe_no_read", "red_row0_short"])
def test_a_spoiled_fused_result_is_nan_and_is_reported(flag):
    words = golden("fused")["parameters"][0]
    block = matmul.decode(words.astype("<u4").tobytes())._replace(tile_cols=1, row0=1, **{flag: 1})
    device, host = launched("rtriad_bfp8_swiglu", a_pages=16, b_pages=128)
    words = np.frombuffer(matmul.encode(block, strict=False), "<u4")
    submit(device, host, words, {}, a1=golden("fused")["a1"][0], a2=golden("fused")["a2"][0])
    tile = device.read((block.c_x, block.c_y), block.c_address, 2048)
    assert np.isnan(unpack_tiles(tile[None, None], "bf16")).all()
    assert {"no-fault-injection", "no-timing-probe"} & {f.rule for f in device.findings}


def tiles_of_b(pages, block):
    """The recorded pages of the first row pass as [Kt, Nt], without those that only pad."""
    passes = -(-block.tile_cols // block.pass_columns)
    shape = -1, passes, block.tile_inner // block.fetch_depth, block.pass_columns, block.fetch_depth
    by_row_pass = pages.reshape(shape)
    assert (by_row_pass == by_row_pass[0]).all()
    return by_row_pass[0].transpose(1, 3, 0, 2).reshape(block.tile_inner, -1)[:, : block.tile_cols]


def test_the_expert_build_reads_the_same_tiles_and_refuses_the_same_blocks(monkeypatch):
    data, expanded = golden("experts"), []
    monkeypatch.setattr(experts, "unfold_bfp6", lambda tiles: expanded.append(tiles) or tiles)
    for case, words in enumerate(data["parameters"]):
        (a_pages, b_pages), (a, b) = data["buffers"][case].T.tolist()
        x, y, address, *_ = arguments = data["args"][case, 23:29].tolist()
        build = dict(zip(EXPERT_ARGUMENTS.split(), arguments, strict=True))
        device, host = launched("rtriad_bfp6", a_pages=a_pages, b_pages=b_pages, **build)
        block = matmul.decode(words.astype("<u4").tobytes())
        pages = data["pages"][data["pages"][:, 0] == case, 1]
        for tile in set(pages.tolist()) - {0, UNWRITTEN}:  # each tile starts with its own address
            device.write((block.b_x, block.b_y), tile, tile.to_bytes(4, "little"))
        device.write((x, y), address, data["slot"][case])
        device.write(CORE, MAILBOX, bytes(64))
        submit(device, host, words, {"a": a, "b": b}, a1=data["a1"][case])
        assert host.control().error == data["error"][case], case
        assert device.read_words(CORE, MAILBOX + 32, 4) == data["mailbox"][case].tolist(), case
        assert touched(device, is_write=False) == recorded(data["reads"], case), case
        at = device.cores[CORE].positions
        assert [at["a"], at["b"]] == data["positions"][case].tolist(), case
        # Compute and the writer work through whatever the reader pushes, even for a refusal.
        assert bool(touched(device, is_write=True)) == bool(pages.size), case
        if not data["error"][case]:
            found = expanded.pop()[..., :4].copy().view("<u4")[..., 0]
            assert np.array_equal(found, tiles_of_b(pages, block)), case


@pytest.mark.parametrize("mode", ["decode", "union", "concat"])
def test_the_router_writes_the_same_slot_and_scales(mode, monkeypatch):
    data = golden(f"router_{mode}")
    for case, words in enumerate(data["parameters"]):
        arguments = data["args"][case].tolist()
        build = dict(zip(ROUTER_ARGUMENTS.split(), arguments[10:21], strict=True))
        pages = {"a_pages": 96, "b_pages": 96}
        device, host = launched("rtriad_router", router_red=arguments[22], **build, **pages)
        (*slot_bank, slot), (*strip_bank, strip) = arguments[13:16], arguments[16:19]
        device.write(tuple(slot_bank), slot, b"\xa5" * 2048)
        own = data["scale_tiles"][:, 0] == case
        places = [
            (tuple(strip_bank), strip + 2048 * t) for t in data["scale_tiles"][own, 1].tolist()
        ]
        for place in places:
            device.write(*place, b"\x5a" * 2048)
        logits = data["logits"][case, : 32 * words[0], : 32 * words[2]].view(np.float32)
        monkeypatch.setattr(kernel, "unpack_tiles", lambda *_, logits=logits: logits)
        submit(device, host, words, {}, a2=data["a2"][case], a4=data["a4"][case])
        assert host.status(1, StatusWord.ERROR) == data["error"][case], case
        assert touched(device, is_write=True) == recorded(data["writes"], case), case
        assert device.read_words(tuple(slot_bank), slot, 512) == data["slot"][case].tolist(), case
        if places:
            tiles = np.stack([device.read(*place, 2048) for place in places])
            halves = unpack_tiles(tiles[:, None, None], "bf16").view(np.uint32) >> 16
            assert (halves == data["scale_rows"][own, :, None]).all(), case
