"""The fused, expert and router builds against what copies of upstream's C did on a host."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tilewire.families import matmul, vector
from tilewire.families.queue import StatusWord
from tilewire.formats import unpack_tiles
from tilewire.formats.bfp import fold_bfp6, unfold_bfp6
from tilewire.staging import Program
from tilewire_conformance.device import Queue
from tilewire_conformance.models import open_device
from tilewire_conformance.ops.matmul import kernel, routing

CORE = (3, 3)
ROUTER_ARGUMENTS = (
    "candidates shared_column top_k slot_x slot_y slot_address scale_x scale_y scale_address "
    "expert_tiles shared_tiles"
)
EXPERT_ARGUMENTS = "slot_x slot_y slot_address expert_stride expert_count"
# Three fault bits, and the probe that reads nothing.
NOT_MODELLED = 1 << 9 | 1 << 11 | 1 << 12 | 1 << 19
# The model has no scratch to be misaligned.
BAD_SCRATCH = (116, 117)
# A bad slot and a bad block. Upstream finds the slot first (error 13), and the model the block.
REFUSED_TWICE = (148, 149, 157, 159)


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


def test_the_routing_arithmetic_has_upstreams_bits():
    data = {name: array.tolist() for name, array in golden("routing_math").items()}
    assert list(map(routing.exp, data["x"])) == data["exp"]
    assert list(map(routing.sigmoid, data["x"])) == data["sigmoid"]
    assert list(map(routing.to_bf16, data["x"])) == data["bf16"]
    assert list(map(routing.reciprocal, data["s"])) == data["reciprocal"]
    assert list(map(routing.add, data["a"], data["b"])) == data["add"]
    assert list(map(routing.multiply, data["a"], data["b"])) == data["mul"]


def test_the_same_experts_are_chosen_with_the_same_weights():
    names = ["logits", "candidates", "k", "red", "count", "index", "weight"]
    rows = zip(*(golden("route")[name].tolist() for name in names), strict=True)
    for logits, candidates, k, red, count, index, weight in rows:
        chosen = routing.route(list(enumerate(logits[:candidates])), min(k, 8), red)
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
        if words[13] & NOT_MODELLED:
            continue
        pages, positions = data["buffers"][case].T.tolist()
        names = ["a_pages", "b_pages", "panel_pages", "residual_pages"]
        build = dict(zip(names, pages, strict=True), cooperative=bool(data["role"][case]))
        device, host = launched("rtriad_bfp8_swiglu", **build)
        device.write(CORE, vector.REPLICA_TABLE, data["table"][case])
        at = dict(zip(("a", "b", "panel", "residual"), positions, strict=True))
        submit(device, host, words, at, a1=data["a1"][case], a2=data["a2"][case])
        assert host.control().error == data["error"][case], case
        if not data["error"][case]:
            assert touched(device, is_write=False) == recorded(data["reads"], case), case
            assert touched(device, is_write=True) == recorded(data["writes"], case), case
            at = device.cores[CORE].positions
            assert [at["a"], at["b"], at["residual"]] == data["positions"][case].tolist(), case


def test_the_expert_build_reads_the_same_tiles_and_refuses_the_same_blocks():
    data = golden("experts")
    for case, words in enumerate(data["parameters"]):
        if case in BAD_SCRATCH:
            continue
        (a_pages, b_pages), (a, b) = data["buffers"][case].T.tolist()
        x, y, address, *_ = arguments = data["args"][case, 23:28].tolist()
        build = dict(zip(EXPERT_ARGUMENTS.split(), arguments, strict=True))
        device, host = launched("rtriad_bfp6", a_pages=a_pages, b_pages=b_pages, **build)
        device.write((x, y), address, data["slot"][case])
        submit(device, host, words, {"a": a, "b": b}, a1=data["a1"][case])
        assert host.control().error == (7 if case in REFUSED_TWICE else data["error"][case]), case
        if not data["error"][case]:
            assert touched(device, is_write=False) == recorded(data["reads"], case), case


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
        logits = data["logits"][case, : 32 * words[0], : 32 * words[2]]
        monkeypatch.setattr(kernel, "unpack_tiles", lambda *_, logits=logits: logits)
        submit(device, host, words, {}, a2=data["a2"][case], a4=data["a4"][case])
        assert host.status(1, StatusWord.ERROR) == data["error"][case], case
        assert touched(device, is_write=True) == recorded(data["writes"], case), case
        assert device.read_words(tuple(slot_bank), slot, 512) == data["slot"][case].tolist(), case
        if places:
            tiles = np.stack([device.read(*place, 2048) for place in places])
            halves = unpack_tiles(tiles[:, None, None], "bf16").view(np.uint32) >> 16
            assert (halves == data["scale_rows"][own, :, None]).all(), case
