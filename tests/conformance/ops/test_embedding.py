"""The embedding, byte for byte."""

from dataclasses import replace

import numpy as np
import pytest

from tests.conformance.ops.bench import (
    errors,
    rules,
    run,
)
from tilewire.errors import InputError
from tilewire.families.embedding import FAMILY as EMBEDDING
from tilewire.families.kv_append import FAMILY as KV_APPEND
from tilewire.staging import Image, embedding
from tilewire_conformance.device import NotModelledError

TABLE = np.arange(10.0)[:, None] + np.zeros(64)


def looking_up(ids=(7, 2, 9), tile_format="bf16"):
    image = Image()
    table = embedding.upload_table(image, TABLE, tile_format)
    return image, embedding.stage(image, table, ids)


def test_a_table_that_is_not_gathered_gives_consecutive_rows():
    image, y = looking_up()
    assert y.read(run(image, EMBEDDING, gather=0, source_row=4).check())[:, 63].tolist() == [
        4,
        5,
        6,
    ]


def test_the_flags_and_not_the_opcode_decide():
    image, y = looking_up(tile_format="fp32")
    core, build = next(iter(image.programs.items()))
    image.programs[core] = type(build)("memory", {KV_APPEND: build.builds[EMBEDDING]})
    step = image.steps[-2]
    image.steps[-2] = step._replace(descriptor=step.descriptor._replace(opcode=0x0D))
    assert y.read(run(image).check())[:, 0].tolist() == [7, 2, 9]


@pytest.mark.parametrize(("limit", "expected"), [(10, []), (9, ["rows-are-in-table"])])
def test_a_token_id_must_be_in_the_table(limit, expected):
    device = run(looking_up()[0], EMBEDDING, source_row_limit=limit)
    assert rules(device) == expected
    assert not expected or errors(device) == (7, 0)


def test_a_gathered_rows_address_must_fit_32_bits():
    fields = {"source_row_stride": 1 << 28, "source_address": 7 << 28, "source_x": 9}
    assert "row-addresses-fit" in rules(run(looking_up((9,))[0], EMBEDDING, **fields))
    assert "row-addresses-fit" not in rules(run(looking_up((8,))[0], EMBEDDING, **fields))


def test_block_floats_from_fp32_are_refused_by_name():
    with pytest.raises(NotModelledError, match="packing fp32 as block floats"):
        run(looking_up(tile_format="fp32")[0], EMBEDDING, format=1)


def test_a_build_that_does_not_say_where_the_ids_lie():
    image = Image()
    embedding.stage(image, embedding.upload_table(image, np.eye(32)), [1])
    ((core, program),) = image.programs.items()
    build = program.builds[EMBEDDING]._replace(head_tiles=None)
    image.programs[core] = replace(program, builds={EMBEDDING: build})
    with pytest.raises(InputError, match="needs embedding_tiles and head_tiles"):
        run(image)
