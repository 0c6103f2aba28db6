"""The precision study: its data, its claims, its command and its plot."""

import json
from math import comb, inf
from xml.etree import ElementTree

import numpy as np
import pytest

from tilewire.report import Status
from tilewire_conformance.ops.gdnc import compute as gdnc
from tilewire_conformance.study import measure, results
from tilewire_conformance.study.claims import measure_claims
from tilewire_conformance.study.data import sequence
from tilewire_conformance.study.plot import svg

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def tables():
    return {table.name: table for table in (results.precision_table(), *results.sweeps("tf32"))}


@pytest.fixture
def study(tilewire, tables, monkeypatch):
    """The command, with the tables that have been measured once already."""
    first, *swept = tables.values()
    monkeypatch.setattr(results, "precision_table", lambda: first)
    monkeypatch.setattr(results, "sweeps", {"tf32": swept}.__getitem__)
    return lambda *arguments: tilewire("study", *arguments)


def at(table, point):
    return {label: values[table.points.index(point)] for label, values in table.series.items()}


def test_the_data_is_that_of_foundrys_test():
    data = sequence()
    assert data.v.shape == (103, 2, 128)
    assert (data.decay[0, 0], data.beta[0, 0]) == pytest.approx((0.924573, 0.7598745), abs=1e-7)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.99])
def test_keys_are_as_correlated_as_asked(correlation):
    keys = sequence(correlation=correlation).k[:, 0]
    assert (keys @ keys.T)[np.tri(103, k=-1, dtype=bool)].mean() == pytest.approx(
        correlation, abs=0.05
    )


def test_fp64_gives_the_figures_of_foundrys_test(tables):
    fp64 = at(tables["precision"], "fp64")
    assert fp64["C = 32"] == pytest.approx(1.1e-7, rel=0.05)
    assert fp64["C = 32, no Newton"] == pytest.approx(2.1e-2, rel=0.05)


@pytest.mark.parametrize("precision", ["tf32", "tensix"])
def test_chunks_are_better_than_decode_steps(tables, precision):
    row = at(tables["precision"], precision)
    assert 1e-3 < row["C = 32"] < 1e-2 < row["decode steps"] < 3e-2


def test_sixteen_rows_survive_correlated_keys_and_thirty_two_do_not(tables):
    assert max(tables["correlation"].series["C = 16"]) < 1e-2
    assert at(tables["correlation"], 0.99)["C = 32"] > 0.1
    assert max(tables["chunk_length"].series["correlation 0"][3:]) < 1e-2


def test_the_cause_is_the_growth_of_the_eighth_power(tables):
    newton = tables["newton"]
    assert newton.series["max |L^8|"] == pytest.approx(
        [0.6**8 * comb(c - 2, 7) for c in newton.points]
    )
    assert at(newton, 16)["error of inverse"] < 1e-3
    assert at(newton, 32)["error of inverse"] > 1


def test_a_nan_is_an_infinite_error():
    data = sequence()
    assert measure.errors(data, np.where(data.v > 0.99, np.nan, 0)) == [inf]


def test_the_claims_fail_on_a_broken_kernel(study, monkeypatch):
    monkeypatch.setattr(gdnc, "NEWTON_DOUBLINGS", 0)
    claim = measure_claims()[0]
    assert (claim.subject, claim.status) == ("the transform is exact", Status.FAILS)
    assert study().exit_code == 1


def test_text_and_plot(study, tmp_path):
    result = study("--plot", tmp_path / "study.svg")
    assert result.exit_code == 0
    assert "key correlation  C = 32   C = 16   decode steps" in result.stdout
    assert result.stdout.count(" holds ") == 5
    assert len(ElementTree.parse(tmp_path / "study.svg").findall(f".//{SVG}polyline")) == 11


def test_json(study, tables):
    report = json.loads(study("--format", "json").stdout)
    assert [table["name"] for table in report["tables"]] == list(tables)
    assert report["tables"][2]["series"]["C = 16"] == list(tables["decay"].series["C = 16"])
    assert {claim["status"] for claim in report["claims"]} == {"holds"}


def test_the_plot_can_have_stdout_to_itself(study):
    assert ElementTree.fromstring(study("--plot", "-").stdout).tag == f"{SVG}svg"
    assert study("--plot", "-", "--format", "json").exit_code == 2


def test_the_plot_is_logarithmic_and_hides_no_value():
    table = results.Measurements("t", "<a&b>", "x", (1, 2, 3, 4, 5), {"s": (0, 0.01, 0.1, 1, inf)})
    root = ElementTree.fromstring(svg([table]))
    zero, low, middle, high, beyond = (float(dot.get("cy")) for dot in root.iter(f"{SVG}circle"))
    assert zero == low > middle == (low + high) / 2 > high == beyond
    assert {"<a&b>", "0", "inf"} <= {text.text for text in root.iter(f"{SVG}text")}
    assert table.to_json()["series"]["s"][-1] == "inf"
