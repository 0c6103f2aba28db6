"""Images on disk."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.properties.damage import damage
from tilewire import InputError, TilewireError
from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.staging import BANKS, Image, Program, load_image, save_image
from tilewire.staging import matmul as stager
from tilewire.staging.image_file import describe_image
from tilewire_conformance.models import open_device

SAMPLE = Path(__file__).with_name("image-v1.twi")


def sample_image():
    image = Image(capacity=8)
    a = image.upload("a", [[1, 2], [3, 4]], "bf16")
    b = image.upload("b", [[1, 0, 1], [0, 1, 1]], "bfp4", at=BANKS[1], column_major=True)
    stager.stage(image, a, b, fidelity=3)
    core = image.load(Program("simple"))
    word = image.allocate_bytes("word", 4, at=core, zero=True)
    image.send(core, Descriptor(2, a0=word.address, a1=7))
    image.wait()
    return image


def rewritten(path, edit):
    with zipfile.ZipFile(SAMPLE) as source, zipfile.ZipFile(path, "w") as target:
        index = json.loads(source.read("image.json"))
        edit(index)
        target.writestr("image.json", json.dumps(index))
        target.writestr("data.bin", source.read("data.bin"))
    return path


def test_the_version_1_sample_opens_and_runs():
    image = load_image(SAMPLE)
    device = open_device().run(image).check()
    assert image.buffers["c"].read(device).tolist() == [[1, 2, 3], [3, 4, 7]]
    assert image.buffers["word"].read_bytes(device).tolist() == [7, 0, 0, 0]
    assert image.programs[1, 2].builds[matmul.FAMILY].dst_sync is matmul.DstSync.FULL


def test_an_image_survives_and_is_saved_the_same_each_time(tmp_path):
    image = sample_image()
    save_image(image, tmp_path / "first.twi")
    loaded = load_image(tmp_path / "first.twi")
    assert (loaded.programs, loaded.buffers) == (image.programs, image.buffers)
    assert describe_image(loaded) == describe_image(image)
    save_image(loaded, tmp_path / "second.twi")
    assert (tmp_path / "first.twi").read_bytes() == (tmp_path / "second.twi").read_bytes()


def test_a_truncated_or_damaged_image_gets_a_clear_error(tmp_path):
    raw, path = SAMPLE.read_bytes(), tmp_path / "cut.twi"
    for length in range(0, len(raw), 37):
        path.write_bytes(raw[:length])
        with pytest.raises(InputError, match=r"cut\.twi: not an image, or truncated"):
            load_image(path)


@settings(max_examples=200)
@given(at=st.integers(-300, 599), bit=st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path_factory, at, bit):
    damaged, path = bytearray(SAMPLE.read_bytes()), tmp_path_factory.getbasetemp() / "flipped.twi"
    damaged[at] ^= 1 << bit
    path.write_bytes(damaged)
    try:
        assert describe_image(load_image(path)) == describe_image(load_image(SAMPLE))
    except InputError as error:
        assert "flipped.twi" in str(error)


def test_another_archive_is_not_an_image(tmp_path):
    np.savez(tmp_path / "arrays.npz", a=np.ones(3))
    with pytest.raises(InputError, match=r"not an image: it has no image\.json"):
        load_image(tmp_path / "arrays.npz")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda i: i.update(version=3), "has version 3 of tilewire-image"),
        (lambda i: i.update(format="tilewire-lock"), "not a tilewire-image file"),
        (lambda i: i.pop("steps"), "steps: 'steps' is missing"),
        (lambda i: i.update(capacity=12), "capacity: .*power of two"),
        (lambda i: i["steps"][0].update(offset=10**6), r"steps\[0\]: its bytes are not within"),
        (lambda i: i["steps"][0].update(address=-1), r"steps\[0\]: -1 does not fit"),
        (lambda i: i["steps"][0].update(at=[64, 0]), r"steps\[0\]: .*\[64, 0\]"),
        (lambda i: i["steps"][0].update(do="exec"), "unknown step 'exec'"),
        (lambda i: i["steps"][2].update(at=[9, 9]), r"steps\[2\]: no program is loaded"),
        (lambda i: i["steps"][2]["descriptor"].pop(), "8 words, got 7"),
        (lambda i: i["buffers"][0].update(shape=[64, 2]), r"buffers\[0\]: its shape takes 4096"),
        (lambda i: i["buffers"][1].update(name="a"), r"buffers\[1\]: .*called a"),
        (lambda i: i["programs"][0].update(builds={"matmull": None}), "did you mean 'matmul'"),
        (lambda i: i["programs"][0]["builds"]["matmul"].update(x=1), "has no 'x'"),
        (lambda i: i["programs"][0]["builds"]["matmul"].update(a_pages="8"), "expected int"),
    ],
)
def test_a_bad_index_is_refused_by_place(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        load_image(rewritten(tmp_path / "bad.twi", edit))


@settings(max_examples=200)
@given(data=st.data())
def test_no_value_in_the_index_can_crash_a_run(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.twi"
    rewritten(path, lambda index: damage(data, index))
    with suppress(TilewireError):  # any other exception fails the test
        open_device().run(load_image(path))
