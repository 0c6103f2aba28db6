"""`tilewire run` and `tilewire replay`."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest

from tests.conformance.device.bench import Bench, small_integers, triad
from tests.conformance.models import user_family
from tilewire.formats import pack_tiles
from tilewire.staging import Image, save_image

A, B = small_integers((40, 70), 1), small_integers((70, 90), 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", a=A, b=B, ignored=np.array([{}], object))
    return tmp_path


@pytest.fixture
def saved(tilewire):
    assert tilewire("run", "matmul", "in.npz", "--save-image", "p.twi", "--cores", 3).exit_code == 0
    return "p.twi"


def test_run_writes_the_product_and_reports(tilewire):
    result = tilewire(
        "run", "matmul", "in.npz", "-o", "out", "--weights", "bfp4", "--format", "json"
    )
    report, c = json.loads(result.stdout), np.load("out")["c"]
    assert (result.exit_code, report["status"], report["findings"]) == (0, "holds", [])
    assert (report["outputs"][0]["error"], report["options"]["weights"]) == (0, "bfp4")
    assert (c.dtype, c.tolist()) == (np.float32, (A @ B).tolist())


def test_run_in_a_pipe(tilewire, folder):
    result = tilewire("run", "matmul", "-", "-o", "-", input=(folder / "in.npz").read_bytes())
    assert (np.load(io.BytesIO(result.stdout_bytes))["c"] == A @ B).all()
    assert "holds" in result.stderr


def test_a_masked_logit_is_no_error(tilewire):
    np.savez("masked.npz", x=[[1.0, -np.inf, 2.0]])
    assert tilewire("run", "reduce", "masked.npz", "--function", "softmax").exit_code == 0


def test_an_overflow_is_a_finding_and_still_json(tilewire):
    np.savez("huge.npz", a=[[1e30]], b=[[1e30]])
    result = tilewire("run", "matmul", "huge.npz", "--format", "json")
    (output,) = json.loads(result.stdout)["outputs"]
    assert (result.exit_code, output["error"]) == (1, "inf")
    assert output["mismatch"].startswith("c[row 0, column 0] at 0x")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "name an op"),
        (("matmull", "in.npz"), "did you mean 'matmul'"),
        (("matmul",), "Missing argument"),
        (("matmul", "absent.npz"), "absent.npz: cannot read"),
        (("matmul", "text.npz"), "text.npz: is of no known format"),
        (("matmul", "pickled.npz"), "pickled.npz: a: cannot be read"),
        (("matmul", "shape.npz"), "b has shape (40, 70), so K is 40; but in a it is 70"),
        (("matmul", "odd.npz"), "a[0, 1] is nan"),
        (("reduce", "odd.npz"), "x[0, 0] is 1e+300, which is not finite in fp32"),
        (("topk", "odd.npz", "--count", 65), "count must be 1..64, got 65"),
        (("topk", "odd.npz", "--prefetch", -1), "prefetch must be at least 0"),
        (("matmul", "in.npz", "--row-block", 256), "row_block 256"),
        (("matmul", "in.npz", "--weights", "fp8"), "'bf16', 'bfp8', 'bfp4'"),
        (("matmul", "in.npz", "--wieghts", "bf16"), "--weights"),
        (("--weights", "bf16", "matmul", "in.npz"), "name the op first"),
        (("matmul", "in.npz", "--budget", "bytes=1"), "unknown budget 'bytes'"),
        (("matmul", "in.npz", "--budget", "backlog=many"), "must be an integer"),
        (("matmul", "in.npz", "--save-image", "./in.npz"), "given twice"),
        (("matmul", "in.npz", "--save-image", "out.npz"), "given twice"),
    ],
)
def test_bad_input_gets_one_error_and_loses_nothing(tilewire, folder, arguments, message):
    np.savez("shape.npz", a=A, b=A)
    np.savez("odd.npz", a=[[1, np.nan]], b=B[:2], x=[[1e300]], logits=[[1.0]])
    np.savez("pickled.npz", a=np.array([{}], object), b=B)
    (folder / "text.npz").write_text("a,b\n")
    (folder / "out.npz").write_text("precious")
    result = tilewire("run", *arguments, "-o", "out.npz")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert (folder / "out.npz").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("loop",), "loop: cannot read"),
        (("in.npz", "-o", "loop"), "loop: cannot write"),
        (("in.npz", "-o", "."), "cannot write"),
        (("in.npz", "-o", ""), "is empty"),
    ],
)
def test_paths_that_lead_nowhere(tilewire, folder, arguments, message):
    (folder / "loop").symlink_to("loop")
    result = tilewire("run", "matmul", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_help_and_list(tilewire):
    assert "Examples:" in tilewire("run", "--help").stdout
    assert "--row-block" in tilewire("run", "matmul", "--help").stdout
    assert "a [M, K], b [K, N]" in tilewire("run", "--list").stdout
    assert json.loads(tilewire("run", "--list", "--format", "json").stdout)[0]["op"] == "matmul"


def test_run_imports_only_its_own_op():
    script = (
        "import sys; from tilewire.cli.main import cli;"
        "cli(['run', 'matmul', 'in.npz'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[2] for name in loaded if name.endswith(".cases")} == {"matmul"}
    assert not {"z3", "pycparser", "hypothesis", "rich", "tilewire.families.gdnc"} & set(loaded)


def test_a_users_op_runs_and_replays(tilewire):
    np.savez("x.npz", x=A[None])
    schema = ("--schema", user_family.__file__)
    assert tilewire("run", *schema, "twice", "x.npz", "--save-image", "x.twi").exit_code == 0
    assert tilewire("replay", "x.twi", *schema, "-o", "y.npz").exit_code == 0
    assert (np.load("y.npz")["y"] == 2 * A).all()
    assert "programs[0]: unknown family 'double'" in tilewire("replay", "x.twi").stderr


def test_an_image_that_was_over_budget_is_still_saved(tilewire):
    budget = ("--budget", "descriptor_products=1")
    assert tilewire("run", "matmul", "in.npz", "--save-image", "p.twi", *budget).exit_code == 2
    stopped = tilewire("replay", "p.twi", *budget)
    assert (stopped.exit_code, "descriptor_products = 1" in stopped.stderr) == (2, True)
    assert tilewire("replay", "p.twi").exit_code == 0


def test_replay_traces_each_descriptor(tilewire, saved, folder):
    text = tilewire("replay", "-", input=(folder / saved).read_bytes()).stdout
    assert "descriptor 0 of core (2, 2): matmul, completed" in text
    assert "write c: (18, 18) 0x6100800..0x6102800, 4096 bytes in 2 pieces" in text
    second = json.loads(tilewire("replay", saved, "--format", "json").stdout)["trace"][1]
    assert (second["fields"]["tile_cols"], second["descriptor"][4]) == (1, 3)
    assert second["accesses"][-1]["runs"] == [[0x6100800, 0x6101000], [0x6102000, 0x6102800]]
    assert len(tilewire("replay", saved, "--no-trace").stdout.splitlines()) == 1


@pytest.mark.parametrize(
    ("change", "place", "options", "status", "message"),
    [
        (0, "c", (), 0, "0 of 12288 bytes differ"),
        (0, "18,18,0x6100000", (), 0, "0 of 12288 bytes differ"),
        (0.25, "c", (), 1, "c[row 33, column 1] at 0x6101822 of (18, 18)"),
        (0.25, "c", ("--tolerance", 0.1), 0, "values are off by"),
        (0.25, "c", ("--tolerance", 1e-4), 1, "c[row 33, column 1]"),
        (np.nan, "c", ("--tolerance", 1e9), 1, "got nan"),
        (0, "18,18,0x6100040", ("--tolerance", 1e9), 1, "the first is at 0x61000"),
        (0, "18,17,0x6100000", (), 2, "nothing in the image writes these bytes"),
        (0, "b", (), 2, "has 12288 bytes, and b has 18432"),
        (0, "d", (), 2, "unknown buffer 'd'"),
        (0, "1,2", (), 2, "three integers"),
        (0, "c", ("--tolerance", "nan"), 2, "finite"),
    ],
)
def test_replay_compares_with_a_dump(tilewire, saved, change, place, options, status, message):
    c = A @ B
    c[33, 1] += change
    pack_tiles(c, "bf16").tofile("card.bin")
    result = tilewire("replay", saved, "--dump", f"{place}=card.bin", *options)
    assert (result.exit_code, message in result.output) == (status, True), result.output


def test_replay_exit_codes(tilewire, folder, saved):
    save_image(Bench.make().send(tile_cols=0).image, "refused.twi")
    save_image(Bench.make(program=triad(cooperative=True)).send(cooperative=1).image, "mode.twi")
    save_image(Image(), "empty.twi")
    (folder / "cut.twi").write_bytes((folder / saved).read_bytes()[:-100])
    for name, status, message in [
        ("refused.twi", 1, "has-tiles"),
        ("mode.twi", 2, "the cooperative mode is not modelled"),
        ("empty.twi", 2, "nothing was checked"),
        ("cut.twi", 2, "truncated"),
    ]:
        result = tilewire("replay", name)
        assert (result.exit_code, message in result.output) == (status, True), result.output


def test_an_images_text_cannot_drive_the_terminal(tilewire):
    bench = Bench.make()
    bench.c = bench.image.allocate("c\x1b[2J", (32, 32), "bf16")
    save_image(bench.send().image, "odd.twi")
    text = tilewire("replay", "odd.twi").stdout
    assert ("\x1b" in text, "c\\x1b[2J" in text) == (False, True)
