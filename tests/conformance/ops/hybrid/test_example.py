"""examples/hybrid_model.py: what it prints, and the rings that it dumps."""

import json
import re
import subprocess
import sys
from collections import Counter

import pytest

# Two bands (32 + 8 rows) and three decode steps, counted from the layers.
STEPS, BANDS, DECODES = 5, 2, 3
DESCRIPTORS = {
    "matmul": 12 * STEPS,
    "reduce": 8 * STEPS,
    "eltwise": 3 * STEPS,
    "attention": 4 * BANDS + (2 + 2) * DECODES,  # each query head; each KV head's partial and merge
    "rope": 2 * STEPS,
    "kv-append": 2 * STEPS,
    "gdn": 2 * DECODES,
    "embedding": STEPS,
    "gdn-gate": STEPS,
    "gdnc": BANDS + 3,  # a CONV for each band, and DELTAs of 16, 16 and 8 rows
    "topk": 1 + DECODES,
    "sample": 1 + DECODES,
}


@pytest.fixture(scope="module")
def example(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "rings"
    command = [sys.executable, root / "examples" / "hybrid_model.py", folder]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout, folder


def test_what_it_prints(example):
    tokens, logits, draws, total, counts, problems = example[0].splitlines()
    assert re.fullmatch(r"tokens:( \d+){4}", tokens)
    assert 0 < float(re.fullmatch(r"logits: off by (\S+), allowed 0\.125", logits)[1]) < 0.125
    assert draws == "tokens: off by 0.000, allowed 0.000"
    assert total.startswith(f"{sum(DESCRIPTORS.values())} descriptors on ")
    assert {name: int(n) for n, name in map(str.split, counts.split(", "))} == DESCRIPTORS
    assert problems == "problems: none"


def test_every_descriptor_in_every_ring_decodes(example, tilewire):
    names = Counter()
    for dump in example[1].iterdir():
        decoded = tilewire("decode", "queue", dump, "--format", "json")
        assert decoded.exit_code == 0, decoded.output
        (ring,) = json.loads(decoded.stdout)
        for entry in ring["descriptors"]:
            assert (entry["progress"], entry["remark"]) == ("done", "")
            assert (entry["block"]["family"], entry["block"]["problems"]) == (entry["name"], [])
            names[entry["name"]] += 1
    assert names == DESCRIPTORS
