"""Whatever reads a user's file gives a result or a clear error, and loses nothing unseen."""

import json
import struct
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.properties.damage import damage, spliced
from tests.protocol.dumps.forms import dump_of, spelt
from tilewire import InputError, TilewireError
from tilewire_conformance.tune_gemm import load_tuning
from tilewire_conformance.vectors import VectorResult, load_vectors, open_testee, run_case
from tilewire_headers.drift.lock import read_lock
from tilewire_headers.reader.tokens import split

TESTS = Path(__file__).parents[1]
DUMPS = sorted((TESTS / "protocol" / "dumps").glob("*/*.txt"))
PUNCTUATORS = """[ ] ( ) { } . -> ++ -- & * + - ~ ! / % << >> < > <= >= == != ^ | && || ? : ; ...
    = *= /= %= += -= <<= >>= &= ^= |= , # ##""".split()  # noqa: SIM905

c_tokens = st.one_of(
    st.sampled_from(PUNCTUATORS),
    st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,5}", fullmatch=True),
    st.from_regex(r"\.?[0-9]([0-9a-fxuUL.]|[eEpP][+-]){0,5}", fullmatch=True),
    st.from_regex(r"""(L|u8)?"([a-c /*')]|\\["\\n]){0,5}\"""", fullmatch=True),
    st.from_regex(r"""L?'([a-c "]|\\['\\0])'""", fullmatch=True),
)
blocks = st.lists(st.integers(0, 2**32 - 1), min_size=16, max_size=16)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzed")


@given(st.lists(st.tuples(c_tokens, st.sampled_from([" ", "\t", "\n", "  "])), max_size=8))
def test_the_tokenizer_gives_back_the_tokens_of_c(pieces):
    assert split("".join(token + gap for token, gap in pieces)) == [token for token, _ in pieces]


@given(st.text() | st.text("\"'\\ aRu8(.0e+<>=#"))
def test_the_tokenizer_drops_nothing_but_white_space(text):
    assert "".join("".join(split(text)).split()) == "".join(text.split())


@given(
    st.lists(blocks, min_size=1, max_size=3),
    st.sampled_from(["{:#x}", "{:08x}", "0X{:08X}"]),
    st.sampled_from([" ", ", ", "\n", "\t", ",\r\n"]),
)
def test_any_words_are_read_back_from_text(folder, rows, form, separator):
    text = "\n".join(spelt(form, separator, row) for row in rows)
    assert dump_of(folder, text).read() == b"".join(struct.pack("<16I", *row) for row in rows)


@settings(max_examples=100)
@given(data=st.data(), sample=st.sampled_from(DUMPS))
def test_a_damaged_dump_gives_whole_blocks_or_a_clear_error(folder, data, sample):
    pieces = st.text("0123456789abcdefx:*,[]{}|#/- \n", max_size=9).map(str.encode)
    damaged = data.draw(spliced(sample.read_bytes(), pieces | st.binary(max_size=3)))
    try:
        raw = dump_of(folder, damaged).read()
    except InputError as error:
        assert "dump" in str(error)
    else:
        assert len(raw) % 64 == 0


def run_vectors(path):
    cases = load_vectors(path)
    with open_testee("python") as testee:
        assert all(run_case(testee, case).result in VectorResult for case in cases)


def execution_vector(folder, **enqueued):
    """A file of version 2 with one execution vector, whose first `enqueue` step is changed."""
    document = json.loads((TESTS / "conformance/vectors/vectors-v1.json").read_text())
    case = next(case for case in document["cases"] if case["kind"] == "execute")
    next(step for step in case["request"]["steps"] if step["do"] == "enqueue").update(enqueued)
    (folder / "edited.json").write_text(json.dumps(document | {"version": 2, "cases": [case]}))
    return folder / "edited.json"


def test_a_negative_word_in_a_step_is_refused_by_place(folder):
    with pytest.raises(InputError, match=r"request\.steps\.\d+\.block: -1 is .* no 32-bit number"):
        load_vectors(execution_vector(folder, block=[-1]))


def test_a_descriptor_of_seven_words_fails_its_case(folder):
    (case,) = load_vectors(execution_vector(folder, descriptor=[0] * 7))
    with open_testee("python") as testee:
        outcome = run_case(testee, case)
    assert outcome.result is VectorResult.FAILED
    assert "a descriptor has 8 words, and this one has 7" in outcome.message


@pytest.mark.parametrize(
    ("sample", "read"),
    [
        ("conformance/vectors/vectors-v1.json", run_vectors),
        ("conformance/tune_gemm/tuning-v1.json", load_tuning),
        ("headers/samples/dma-v1.lock", read_lock),
    ],
)
@given(data=st.data())
def test_a_damaged_stored_file_opens_or_gets_a_clear_error(folder, sample, read, data):
    document, path = json.loads((TESTS / sample).read_text()), folder / "damaged.json"
    damage(data, document)
    path.write_text(json.dumps(document))
    try:
        read(path)
    except TilewireError as error:
        assert str(error)
