"""What every model gets from the machinery, shown on a family of a user's."""

from dataclasses import replace

import numpy as np
import pytest

from tests.conformance.device.bench import kinds, only
from tests.conformance.models import user_family as user
from tilewire import CannotCheckError, InputError, SchemaError
from tilewire.families import Catalog
from tilewire.families.queue import StatusWord
from tilewire.staging import Image
from tilewire_conformance.device import Device, NotModelledError
from tilewire_conformance.models import (
    Fault,
    Model,
    Models,
    Output,
    Staged,
    Tolerance,
    edit_uploads,
    run_op,
)
from tilewire_conformance.models.comparison import scaled_errors
from tilewire_conformance.ops.matmul import oracle as matmul_oracle

MODELS = Models(Catalog([user.__name__]))
ONES = {"x": np.ones((2, 40, 40))}


def twice(arrays=ONES, *, op=user.OP, **settings):
    return run_op(op, arrays, models=MODELS, **settings)


def chain(*modes):
    """Descriptors of one core, each reading what the one before wrote, with no await."""
    image = Image()
    core, source = image.load(user.PROGRAM), image.upload("x", np.ones((32, 64)), "fp32")
    for mode in modes:
        target = image.allocate("y", (32, 64), "fp32")
        block = user.Block(1, source.address, target.address, mode)
        image.enqueue(core, user.FAMILY, block, strict=False)
        source = source if mode == user.SUSPECT else target
    return Device(MODELS.kernel).run(image)


def test_a_schema_file_brings_its_model():
    assert MODELS.names()[-1] == "double"
    assert MODELS.op("twice").summary == "y = 2 x"
    assert (twice(op="twice").outputs["y"] == 2).all()
    with pytest.raises(InputError, match="did you mean 'twice'"):
        MODELS.op("twize")
    with pytest.raises(NotModelledError, match="double has no Model"):
        Models().kernel("double")


def test_serialize_orders_a_core_after_itself():
    assert "no SERIALIZE or await" in only(chain(0, 0), "unordered-read").message
    assert not chain(0, user.SERIALIZE, user.SERIALIZE).findings


def test_a_kernel_that_leaves_its_declared_operand():
    device = chain(user.OVERRUN)
    assert kinds(device) == {"outside-operand"}
    assert [finding.field for finding in device.findings] == ["source", "target"]


def test_a_kernels_own_finding_stands_unless_it_is_cleared():
    found = only(chain(user.SUSPECT), "unowned")
    assert (found.field, found.address) == ("source", 0x100040)
    assert not chain(user.SUSPECT, user.CLEAR).findings
    assert "unowned" not in kinds(chain(0, user.SUSPECT)), "a descriptor wrote these bytes"


def test_a_writers_refusal_leaves_word_9_clear():
    (host,) = chain(user.WRITER_REFUSES).queues.values()
    assert (host.control().error, host.control().completed_count) == (0, 0)
    assert host.status(1, StatusWord.ERROR) == 7


def test_a_mismatch_names_the_operand_head_row_column_and_address():
    def poke(values):
        values[1, 33, 17] = 5
        return values

    result = twice(fault=Fault("f", "", "", upload=lambda image: edit_uploads(image, "x", poke)))
    address = result.image.buffers["y"].address + (4 + 2) * 4096 + (256 + 16 + 1) * 4
    assert result.problems == [
        f"y[head 1, row 33, column 17] at {address:#x} of (17, 12): got 10, expected 2; "
        "1 of 3200 elements are out of tolerance"
    ]
    assert result.claim("s").status == "fails"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_fails_even_if_both_sides_agree(value):
    x = np.ones((1, 2, 2))
    x[0, 1, 0] = value
    generous = replace(user.OP, tolerance=lambda trial: Tolerance(np.inf, "anything goes"))
    for op in (user.OP, generous):
        assert "y[head 0, row 1, column 0]" in twice({"x": x}, op=op).problems[0]


@pytest.mark.parametrize("scale", [0, np.inf, np.nan, -1])
def test_no_scale_can_hide_a_difference(scale):
    assert scaled_errors([1, 2], [1, 3], scale).tolist() == [0, np.inf]


def test_quantisation_is_reported_apart():
    (comparison,) = twice({"x": np.full((1, 1, 1), 1 + 2.0**-30)}).comparisons
    assert (comparison.error, comparison.quantisation_error) == (0, pytest.approx(2.0**-30))


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ({"oracle": lambda a, o: {"y": a["x"][0]}}, "oracle gave"),
        ({"oracle": lambda a, o: {"y": a["x"], "z": a["x"]}}, "only one .* has z"),
        ({"stage": lambda image, a, o: user.stage(Image(), a, o)}, "nothing was checked"),
    ],
)
def test_an_op_that_checks_less_than_it_says_is_an_error(broken, message):
    with pytest.raises(SchemaError, match=message):
        twice(op=replace(user.OP, **broken))


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"z": 1}, {}, "needs an array called x; there are: z"),
        ({"x": np.ones((2, 2))}, {}, r"must be \[heads, rows, columns\], got shape \(2, 2\)"),
        ({"x": np.ones((2, 0, 2))}, {}, "is empty"),
        ({"x": np.ones((1, 1, 1), complex)}, {}, "must hold float values, got complex128"),
        (ONES, {"mod": 1}, "did you mean 'mode'"),
        (ONES, {"mode": "1"}, "mode must be int"),
    ],
)
def test_bad_inputs(arrays, options, message):
    with pytest.raises(InputError, match=message):
        twice(arrays, options=options)


def test_a_fault_must_take_effect_and_spare_the_oracle():
    original = user.stage
    with pytest.raises(CannotCheckError, match="never reached"):
        twice(fault=Fault("f", "", "", patch=(user, "has_tiles", lambda original, b: False)))
    with pytest.raises(CannotCheckError, match="left the image as it was"):
        twice(fault=Fault("f", "", "", upload=lambda image: edit_uploads(image, "w*", np.negative)))
    with (
        pytest.raises(ZeroDivisionError),
        Fault("f", "", "", patch=(user, "stage", print)).patched(),
    ):
        _ = 1 / 0
    assert user.stage is original
    with pytest.raises(SchemaError, match="patches an oracle"):
        Fault("f", "", "", patch=(matmul_oracle, "matmul", print))


def test_a_model_is_checked_where_it_is_declared():
    with pytest.raises(SchemaError, match="no op or case twice"):
        Model(user.FAMILY, user.MODEL.kernel, cases=[user.CASE])
    with pytest.raises(SchemaError, match="has twice twice"):
        Model(user.FAMILY, user.MODEL.kernel, ops=[user.OP, user.OP])


def two_passes(image, arrays, options):
    """Stages y = 2 x. Once that has run, it reads y back and uploads y + 1 to be doubled again."""
    first = user.stage(image, arrays, options)
    source, result = image.buffers["x"], image.buffers["y"]

    def resume(device):
        image.write(source, first.outputs["y"].read(device) + 1)
        block = user.Block(source.size_bytes // 4096, source.address, result.address)
        image.enqueue(*image.cores_for(user.PROGRAM), user.FAMILY, block)

    return first._replace(resume=resume)


def test_an_op_may_read_results_and_then_stage_more():
    op = replace(user.OP, stage=two_passes, oracle=lambda a, o: {"y": 2 * (2 * a["x"] + 1)})
    result = twice(op=op)
    assert (result.problems, len(result.device.traces)) == ([], 2)
    assert (result.outputs["y"] == 6).all()


def test_a_mismatch_is_placed_even_if_the_op_names_too_few_axes():
    def stage(image, arrays, options):
        user.stage(image, arrays, options)
        return Staged({}, {"y": Output.of(image.buffers["y"])})

    result = twice(op=replace(user.OP, stage=stage, oracle=lambda a, o: {"y": a["x"]}))
    assert result.problems[0].startswith("y[axis 0 0, axis 1 0, axis 2 0] at 0x")
