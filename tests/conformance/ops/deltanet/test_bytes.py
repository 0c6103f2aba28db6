"""Which bytes a descriptor writes, and which ways of cutting a sequence give the same ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.conformance.ops.deltanet.rig import Conv, Delta, error
from tilewire import InputError
from tilewire.staging import BANKS, Image
from tilewire.staging.deltanet import ConvLayer, DeltaLayer, Plan, Programs, Slice, Step
from tilewire_conformance.models import open_device
from tilewire_conformance.ops.deltanet import oracle
from tilewire_conformance.ops.deltanet.cases import conv_data, delta_data

PRECISIONS = ["fp64", "fp32", "tf32", "tensix"]
DECODE = Plan(decode=True)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("decode", [False, True])
@pytest.mark.parametrize("rig", [lambda n: Conv(n, 192), lambda n: Delta(n, 6, 2, 64)])
def test_slices_together_equal_the_whole(rig, decode, precision):
    whole, *sliced = (
        rig(3 if decode else 39).stage(Plan(decode=decode, slices=n)).run(precision).result_bytes()
        for n in (1, 2, 3, 6)
    )
    assert sliced == [whole] * 3


@pytest.mark.parametrize("decode", [False, True])
def test_a_head_slice_changes_only_its_own_tiles(decode):
    rig = Delta(4, 6, 2).stage([Step(0, 4, decode, slices=(Slice(2, 3),))]).run()
    assert rig.found == []
    owned = [False, False, True, True, True, False]
    assert (rig.y.reshape(4, 6, 32) != 7).any(axis=(0, 2)).tolist() == owned
    assert (rig.state != rig.data["state"]).any(axis=(1, 2)).tolist() == owned


@pytest.mark.parametrize("decode", [False, True])
def test_a_column_slice_changes_only_its_own_tiles(decode):
    rig = Conv(4, 192).stage([Step(0, 4, decode, slices=(Slice(2, 2),))]).run()
    assert rig.found == []
    owned = [False, False, True, True, False, False]
    assert (rig.y.reshape(4, 6, 32) != 7).any(axis=(0, 2)).tolist() == owned
    moved = rig.state[:, 0] != rig.data["window"]
    assert moved.reshape(3, 6, 32).any(axis=(0, 2)).tolist() == owned


def test_a_sub_chunk_writes_from_its_first_row_to_the_end_of_the_tile():
    rig = Delta(20).stage([Step(16, 4)]).run()
    tile = rig.out.read(rig.device)[0]
    later_rows = {name: array[16:] for name, array in rig.data.items() if name != "state"}
    assert rig.found == []
    assert (tile[:16] == 7).all()
    assert error(tile[16:20], oracle.delta(**later_rows, state=rig.data["state"])[0]) < 2e-6
    assert (tile[20:] == 0).all()


def test_gdn_writes_only_its_rows():
    for rig in (Delta(8), Conv(8)):
        rig.stage([Step(3, 2, decode=True)]).run()
        assert np.flatnonzero((rig.out.read(rig.device)[0] != 7).any(axis=1)).tolist() == [3, 4]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_several_rows_equal_one_at_a_time(precision):
    for rig, batch in ((Delta, False), (Conv, False), (Conv, True)):
        several = Plan(decode=True, decode_rows=6, batch=batch)
        one, many = (rig(8).stage(plan).run(precision).result_bytes() for plan in (DECODE, several))
        assert one == many


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_compact_gates_equal_the_hosts(precision):
    full, compact = (
        Delta(52, compact=compact).stage(Plan(sub_chunks=True, slices=2)).run(precision)
        for compact in (False, True)
    )
    assert full.result_bytes() == compact.result_bytes()


def test_prefill_then_decode_for_every_length():
    """One device and one pair of programs throughout, so buffer positions carry over too."""
    rng, image, device = np.random.default_rng(3), Image(), open_device()
    signal, heads = conv_data(73, 64, 4)(rng), delta_data(73, 2, 1, 32)(rng)
    qkv = np.hstack([heads[name].reshape(73, -1) for name in "qkv"])
    shared = {"programs": Programs(conv_taps=4, state_tiles=1), "state_at": BANKS[3]}
    for length in range(1, 71):
        mixer = ConvLayer(image, signal["weight"], window=signal["window"], **shared)
        rule = DeltaLayer(
            image, v_heads=2, k_heads=1, head_size=32, state=heads["state"], compact=True, **shared
        )
        addresses, mixed, y = (mixer.state.address, rule.state.address), [], []
        tokens = [(slice(at, at + 1), DECODE) for at in range(length, length + 3)]
        for rows, plan in [(slice(length), Plan(sub_chunks=length % 2 == 0)), *tokens]:
            mixed.append(mixer.stage(image.upload("x", signal["x"][rows], "fp32"), plan=plan))
            gates = heads["decay"][rows], heads["beta"][rows]
            y.append(rule.stage(image.upload("qkv", qkv[rows], "fp32"), *gates, plan=plan))
        device.run(image).check()
        assert addresses == (mixer.state.address, rule.state.address)
        so_far = {name: heads[name][: length + 3] for name in ("q", "k", "v", "decay", "beta")}
        for parts, layer, (outputs, state) in (
            (
                mixed,
                mixer,
                oracle.conv(signal["x"][: length + 3], signal["weight"], signal["window"]),
            ),
            (y, rule, oracle.delta(**so_far, state=heads["state"])),
        ):
            assert error(np.vstack([part.read(device) for part in parts]), outputs) < 2e-6, length
            assert error(layer.state.read(device), state) < 2e-6, length
    assert len(image.programs) == 2


@pytest.mark.parametrize("positions", [7, 33])
def test_delta_reads_what_conv_wrote(positions):
    """The junk that a ragged CONV leaves after its last row is harmless, and no finding."""
    rng, image = np.random.default_rng(4), Image()
    signal, heads = (
        conv_data(positions, 128, 4, window=False)(rng),
        delta_data(positions, 2, 1, 32)(rng),
    )
    weight, gates = signal["weight"] / 8, (heads["decay"], heads["beta"])
    mixed = ConvLayer(image, weight).stage(image.upload("x", signal["x"], "fp32"))
    y = DeltaLayer(image, v_heads=2, k_heads=1, head_size=32).stage(mixed, *gates)
    q, k, v = np.split(oracle.conv(signal["x"], weight)[0].reshape(-1, 4, 32), [1, 2], axis=1)
    assert error(y.read(open_device().run(image).check()), oracle.delta(q, k, v, *gates)[0]) < 2e-6


@pytest.mark.parametrize("rows", [1, 4])
def test_kept_states_let_a_decode_go_back(rows):
    rig = Delta(4)
    first = rig.layer.state
    rig.stage(Plan(decode=True, decode_rows=rows), keep_states=True).run()
    assert_array_equal(first.read(rig.device), rig.data["state"])
    assert len(rig.layer.kept) == 4
    for count, kept in enumerate(rig.layer.kept, 1):
        so_far = {name: array[:count] for name, array in rig.data.items() if name != "state"}
        assert (
            error(kept.read(rig.device), oracle.delta(**so_far, state=rig.data["state"])[1]) < 2e-6
        )
    last = rig.state
    rig.layer.state = rig.layer.kept[1]
    rig.stage([Step(2, 2, decode=True)]).device.run(rig.image).check()
    assert_array_equal(rig.state, last)


def test_bf16_zeros_and_denormals_widen_to_plus_zero():
    rig = Conv(1, 32, 2, x_format="bf16")
    rig.image.write_bytes(rig.source, np.array([0x8000, 0x807F, 0x0080, 0xBFC0], "<u2"))
    window = rig.stage(DECODE).run().state.view("<u4")
    assert window[0, 0, :4].tolist() == [0, 0, 0x00800000, 0xBFC00000]


def test_state_round_adds_half_a_tf32_step_to_each_word():
    plain, rounded = (Delta(5, state_round=flag).stage().run("tf32") for flag in (False, True))
    assert rounded.device.traces[0].name == "gdnc@1f9084f"
    assert_array_equal(rounded.state.view("<u4"), plain.state.view("<u4") + 0x1000)


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        (lambda: Delta().stage(keep_states=True), "only gdn can keep"),
        (lambda: Delta(8).stage([Step(0, 9)]), "not steps within 8 rows"),
        (lambda: Conv(8).stage(positions=33), "32 rows, too few for 33 positions"),
        (lambda: Conv(8, x_format="bf16").stage(), "must be fp32, or bf16 in a decode"),
        (lambda: Conv(8).stage([Step(0, 2)]), "chunk-refills-window"),
    ],
)
def test_staging_refuses(stage, cause):
    with pytest.raises(InputError, match=cause):
        stage()
