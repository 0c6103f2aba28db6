"""The modes of eltwise, reduce and rope that no conformance case reaches."""

import numpy as np
import pytest

from tests.conformance.ops.bench import errors, from_halfwords, halfwords, noise, rules, run
from tilewire.families.descriptor import Descriptor
from tilewire.families.eltwise import FAMILY as ELTWISE
from tilewire.families.reduce import FAMILY as REDUCE
from tilewire.families.rope import FAMILY as ROPE
from tilewire.staging import BANKS, Image, eltwise, reduce, rope
from tilewire_conformance.device import NotModelledError
from tilewire_conformance.models import edit_uploads, run_op


def adding(tiles=4):
    image = Image()
    a = image.upload("a", np.ones((32, 32 * tiles)), "bf16")
    out = image.upload("y", np.full(a.shape, 9), "bf16", at=BANKS[1])
    return image, eltwise.stage(image, "add", a, a, out=out)


def normalising(function="rms-norm", rows=32, **settings):
    image, weights = Image(), {"gamma": np.ones(128)} if function == "rms-norm" else {}
    x = image.upload("x", noise(rows, 128), "bf16")
    constants = reduce.upload_constants(image, function, 128, **weights)
    out = image.upload("y", np.full(x.shape, 9), "bf16", at=BANKS[1])
    return image, reduce.stage(image, x, constants, out=out, **settings)


@pytest.mark.parametrize(
    ("fields", "value", "findings"),
    [
        ({"probe_barrier": 1}, 2, []),
        ({"depth": 3}, 2, []),
        ({"probe_no_write": 1}, 9, ["no-timing-probe"]),
        ({"function": 0}, 0, ["function-is-known"]),
        ({"function": 7}, 0, ["function-is-known"]),
    ],
)
def test_eltwise_modes_that_complete(fields, value, findings):
    image, y = adding()
    device = run(image, ELTWISE, **fields)
    assert (y.read(device) == value).all()
    assert (rules(device), device.traces[0].outcome) == (findings, "completed")


@pytest.mark.parametrize(
    ("make", "family", "fields", "name"),
    [
        (adding, ELTWISE, {"probe_no_read": 1}, "probe_no_read"),
        (adding, ELTWISE, {"probe_no_compute": 1}, "probe_no_compute"),
        (normalising, REDUCE, {"probe_no_read": 1}, "probe_no_read"),
        (normalising, REDUCE, {"red_face0": 1}, "red_face0"),
        (normalising, REDUCE, {"source": 1, "map0": 0}, "the source MID after no map"),
        (normalising, REDUCE, {"pool0": 2, "add_eps0": 0}, "MAX with a scaler other than 1"),
    ],
)
def test_other_modes_are_refused_by_name(make, family, fields, name):
    with pytest.raises(NotModelledError, match=f"{name} is not modelled"):
        run(make()[0], family, **fields)


def test_a_scaler_tile_must_be_uniform():
    image, _ = normalising()
    edit_uploads(image, "reduce-constants", np.triu)
    with pytest.raises(NotModelledError, match="scaler tile whose elements differ"):
        run(image)


def test_the_retired_softmax_opcode_is_a_bad_opcode():
    image, _ = adding()
    image.send(next(iter(image.programs)), Descriptor(0x0A))
    assert errors(run(image))[0] == 2


@pytest.mark.parametrize(("tiles", "expected"), [(4, []), (3, ["page-grid"])])
def test_the_grid_depends_on_what_earlier_descriptors_pushed(tiles, expected):
    image, _ = adding()
    step = image.steps[-2]
    block = ELTWISE.decode(step.block)
    for each in (block._replace(tile_count=tiles, depth=1), block):
        image.enqueue(step.core, ELTWISE, each)
        image.wait()
    assert rules(run(image)) == expected


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_casts_widen_exactly_and_narrow_by_truncating(precision):
    image = Image()
    narrow = eltwise.cast(image, image.upload("x", [[1 + 255 / 2**15, -3.0]], "fp32"))
    wide = eltwise.cast(image, narrow)
    assert wide.read(run(image, precision=precision).check()).tolist() == [[1, -3]]
    assert wide.tile_format == "fp32"


def test_the_device_rounds_ties_away_from_zero():
    arrays = {"a": np.array([[1.0, -1.0]]), "b": np.array([[1, -1]]) / 256}
    assert halfwords(run_op("eltwise", arrays).outputs["y"]) == [[0x3F81, 0xBF81]]


@pytest.mark.parametrize("make", [adding, normalising])
@pytest.mark.parametrize(
    ("before", "units", "is_copied"),
    [(0, 0, True), (2048, 2, True), (2048, 1, False), (64, 0, False)],
)
def test_replicas(make, before, units, is_copied):
    image, y = make()
    copies = [image.allocate("copy", y.shape, "bf16", at=bank, zero=True) for bank in BANKS[2:5]]
    places = [word for b in (y, *copies) for word in (b.x, b.y, b.address - before)]
    unrelated = [2, 1, 1, y.address, *[0] * 21]
    table = np.uint32([0x52504C43, 2, *unrelated, units << 8 | 3, *places, *[0] * 12])
    image.upload_bytes("replicas", table, at=next(iter(image.programs)), address=0x14800)
    image.steps.sort(key=lambda step: type(step).__name__ in ("Enqueue", "Await"))
    device = run(image).check()
    assert (y.read(device) != 9).all()
    same = [np.array_equal(copy.read(device), y.read(device)) for copy in copies]
    assert same == [is_copied, is_copied, False]


def test_a_slice_writes_its_own_tiles_only():
    image, y = normalising()
    whole = y.read(run(image))
    part = y.read(run(image, REDUCE, members=4, member=2).check())
    assert np.array_equal(part[:, 64:96], whole[:, 64:96])
    assert (np.delete(part, np.s_[64:96], axis=1) == 9).all()


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
@pytest.mark.parametrize(
    "settings", [{"chunk": 4}, {"cores": 2}, {"prefetch": 1}, {"half_tile": True}]
)
def test_the_schedule_changes_no_bit(settings, precision):
    plain, scheduled = normalising(rows=16), normalising(rows=16, **settings)
    results = [y.read(run(image, precision=precision).check()) for image, y in (plain, scheduled)]
    assert np.array_equal(*results)


@pytest.mark.parametrize(("half_read", "bytes_read"), [(0, 8192), (1, 4096)])
def test_half_tile_clears_the_lower_rows_and_says_so(half_read, bytes_read):
    image, y = normalising()
    device = run(image, REDUCE, half_tile=1, half_read=half_read)
    assert y.read(device).any(axis=1).tolist() == [True] * 16 + [False] * 16
    assert rules(device) == ["live-rows-dropped"]
    (read,) = (access for access in device.traces[0].accesses if access.operand == "input")
    assert sum(end - start for start, end in read.runs) == bytes_read


def test_a_program_that_no_host_function_sends():
    image, y = normalising("softmax")
    device = run(image, REDUCE, pass_count=1, pool1=0, map1=0, verb1=0, source=0, scale=0, center=1)
    x = image.uploaded(image.buffers["x"])
    assert y.read(device.check()) == pytest.approx(x - x.max(axis=1, keepdims=True), rel=2**-8)


def test_a_row_wider_than_the_buffers_never_completes():
    image, _ = normalising("softmax", rows=64)
    device = run(image, REDUCE, tile_cols=8)
    assert rules(device) == ["row-fits-buffers", "incomplete"]


def test_a_norm_for_each_head():
    image, x = Image(), np.repeat([[1.0, 4.0, 16.0]], 64, axis=1)
    constants = reduce.upload_constants(image, "l2-norm", 64, epsilon=0, tile_format="fp32")
    y = reduce.stage(image, image.upload("x", x, "fp32"), constants)
    assert (y.read(run(image).check()) == 1 / 8).all()


@pytest.mark.parametrize(("width", "words"), [(1536, [0x3A2B, 0x3849]), (5120, [0x394D, 0x3928])])
def test_the_stored_scaler_and_epsilon(width, words):
    image = Image()
    constants = reduce.upload_constants(image, "rms-norm", width, gamma=np.arange(width) % 256)
    strip = image.uploaded(constants.buffer)
    assert (strip[:, :64] == from_halfwords(words).repeat(32)).all()
    assert (strip[:, 64:] == np.arange(width) % 256).all()


def test_the_rope_table():
    image = Image()
    table = image.uploaded(rope.upload_table(image, range(32), rope_dim=128, theta=5e6).buffer)
    columns = [0, 128, 64, 192, 1, 129]
    assert halfwords(table[7, columns]) == [0x3F41, 0xBF28, 0x3F41, 0x3F28, 0x3F36, 0x3F34]
    assert halfwords(table[0, 128:]) == [0x8000] * 64 + [0] * 64


def test_rope_takes_a_last_row_block_with_fewer_heads():
    image = Image()
    table = rope.upload_table(image, range(64), rope_dim=64, theta=1e4)
    out = image.upload("y", np.full((64, 128), 9), "bf16")
    rope.stage(
        image, image.upload("x", noise(64, 128), "bf16"), table, head_dim=64, position=0, out=out
    )
    expected = out.read(run(image))
    expected[32:, 64:] = 9
    assert np.array_equal(out.read(run(image, ROPE, tile_count=6).check()), expected)
