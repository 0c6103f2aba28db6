"""Top-k, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest

from tests.conformance.ops.bench import (
    halfwords,
    rules,
    run,
)
from tilewire import InputError, SchemaError
from tilewire.families.topk import FAMILY as TOPK
from tilewire.staging import Image, topk
from tilewire_conformance.models import parts, run_op
from tilewire_conformance.ops.topk import oracle
from tilewire_conformance.ops.topk.cases import OP

RISING = np.arange(256.0)[None]


def selecting(logits=RISING, count=4, *, helper=False, **settings):
    image = Image()
    selector = topk.load(image, vocabulary=logits.shape[1], count=count, helper=helper)
    return image, topk.stage(image, image.upload("logits", logits, "bf16"), selector, **settings)


def test_nans_and_zeros_rank_by_their_bits():
    image, selector = selecting(np.zeros((1, 64)), count=64)
    words = np.full(2048, 0xBF80, "<u2")
    words[:6] = 0xFFC0, 0x8000, 0x7F80, 0x0000, 0x7FC0, 0xFF80
    image.steps[-3] = image.steps[-3]._replace(data=words.view(np.uint8))
    result = selector.read(run(image).check())
    assert result.indices[[0, 1, 2, 3, -2, -1]].tolist() == [4, 2, 3, 1, 5, 0]
    assert halfwords(result.values[[0, 3, -1]]) == [0x7FC0, 0x8000, 0xFFC0]


def test_drain_only_keeps_no_pairs_and_no_counts():
    image, selector = selecting(tail_keys=[0xC000])
    device = run(image, TOPK, drain_only=1).check()
    assert selector.read(device).indices.size == 0
    with pytest.raises(InputError, match="no tail counts"):
        selector.read(device, tail_bins=1)


@pytest.mark.parametrize(("bins", "has_counts"), [(2, True), (4, False), (33, False)])
def test_bad_tail_keys_give_no_counts_and_no_refusal(bins, has_counts):
    image, selector = selecting(tail_keys=[0xC300, 0xC000])  # 128 and 2; zeros follow them
    device = run(image, TOPK, tail_bins=bins)
    words = selector.results.read_bytes(device).view("<u4")
    assert device.traces[0].outcome == "completed"
    assert words[[168, 169, 170, 203]].tolist() == (
        [128, 126, 2, 0x46545431] if has_counts else [0] * 4
    )


@pytest.mark.parametrize(("helper", "first"), [(True, 223), (False, 255)])
def test_red_drop_helper_loses_every_fourth_tile_if_there_is_a_helper(helper, first):
    image, selector = selecting(helper=helper)
    device = run(image, TOPK, red_drop_helper=1)
    assert (selector.read(device).indices[0], rules(device)) == (first, ["no-fault-injection"])


def test_the_oracle_by_hand():
    logits = [-0.0, 2, 0.0, 2, -1]
    assert oracle.topk(logits, 4) == [1, 3, 2, 0]
    assert oracle.tail_counts(logits, [2, 0.0]) == [2, 1, 2]


def test_a_run_must_raise_the_findings_that_its_op_expects():
    op, arrays = replace(OP, expected_findings=["no-fault-injection"]), {"logits": RISING}
    with pytest.raises(SchemaError, match="expects the finding no-fault-injection"):
        run_op(op, arrays)
    stage = parts.staged_with(OP, parts.with_fields(TOPK, red_drop_helper=1))
    assert run_op(replace(op, stage=stage), arrays).problems == []
    assert len(run_op(replace(OP, stage=stage), arrays).problems) == 1
