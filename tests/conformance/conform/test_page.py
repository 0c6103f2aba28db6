import re
import shutil
from html.parser import HTMLParser

from tests.conformance.conform.toy import MARKUP
from tilewire.report import Claim, Evidence, Status
from tilewire_conformance.conform.page import report_page
from tilewire_conformance.conform.request import ConformRequest, HeaderFiles
from tilewire_conformance.conform.run import ConformReport
from tilewire_conformance.models.fault_jobs import fault_jobs


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def test_the_page_has_every_part_and_fetches_nothing(conform, tmp_path):
    path = tmp_path / "report.html"
    assert conform("--family", "matmul", "--shard", "1/4", "--report", path).exit_code == 0
    page = Page(path)
    sections = [section["id"] for section in page.all("section")]
    assert sections == ["verdicts", "errors", "hazards", "seeded", "bit"]
    for words in ("PASS", "shard 1/4", "Nothing ran on a card", "row_block=256", "column_block"):
        assert words in page.text
    assert {link["href"] for link in page.all("a")} == {f"#{name}" for name in sections}
    assert not re.search(r"src=|url\(|@import|https?:|<link|<script", path.read_text("utf-8"))


def test_markup_stays_text(conform, toy, tmp_path, need):
    need("cc")
    folder = tmp_path / '<img src=x onerror="alert(1)">'
    folder.mkdir()
    (folder / "toy.h").write_text("#define TOY_BANK 1\n")
    raising = "def halve(image):\n    raise ValueError('<marquee>\\x00\\x1b[2J\\udc80')"
    path = tmp_path / "report.html"
    result = conform(*toy("def halve(image):", raising), "--headers", folder, "--report", path)
    assert result.exit_code == 1
    assert "\x1b" not in result.stdout
    page = Page(path)
    assert not {"script", "img", "u", "marquee"} & {name for name, _ in page.elements}
    assert all("style" in dot for dot in page.all("i"))
    assert page.text.count(MARKUP) == 4  # the summary, a field, a remedy and a fault
    for text in (f"{folder}/toy.h:1", "toy/<i>case</i>", "<b>copied</b>", r"<marquee>\x00\x1b[2J"):
        assert text in page.text
    assert page.all("section")[0]["id"] == "findings"


def test_what_comes_out_of_the_c_testee_stays_text(conform, upstream, tmp_path):
    folder = shutil.copytree(upstream, tmp_path / "headers", copy_function=shutil.copyfile)
    with (folder / "resident_matmul_block_protocol.h").open("a") as header:
        header.write("\n#error <marquee>hello</marquee>\n")
    path = tmp_path / "report.html"
    vectors_alone = ("--family", "matmul", "--shard", "2/100000")
    assert conform(*vectors_alone, "--headers", folder, "--report", path).exit_code == 2
    page = Page(path)
    assert "<marquee>hello</marquee>" in page.text
    assert not page.all("marquee")


def test_a_dot_lies_at_its_share_of_the_tolerance(conform, toy, tmp_path):
    exact = 'arrays["data"]},\n    tolerance=lambda trial: Tolerance(0, "a copy is exact")'
    limits = '{"fp64": 0.5, "fp32": 1, "tf32": 10, "tensix": 1e9}[trial.precision]'
    off_by_one = f'arrays["data"] + 1.0}}, tolerance=lambda trial: Tolerance({limits}, "", 1)'
    path = tmp_path / "report.html"
    assert conform(*toy(exact, off_by_one), "--report", path).exit_code == 1
    dots = [(dot["style"], dot.get("class")) for dot in Page(path).all("i")[:4]]
    assert dots == [
        ("left:100.0%", "over"),
        ("left:100.0%", None),
        ("left:75.0%", None),
        ("left:0.0%", None),
    ]


def test_a_page_that_cannot_be_written_is_an_error_after_the_table(conform, toy, tmp_path):
    (tmp_path / "file").touch()
    result = conform(*toy(), "--report", tmp_path / "file" / "report.html")
    assert result.exit_code == 2
    assert "cannot write" in result.stderr
    assert "seeded faults" in result.stdout


def test_the_page_lists_the_faults_of_a_workload_that_spans_families():
    job = fault_jobs(families=["hybrid"])[0]
    claim = Claim("faults", job.name, Status.HOLDS, Evidence.ORACLE, "caught")
    request, files = ConformRequest(families=("fill",)), HeaderFiles([], [], [])
    assert f">{job.fault}</td>" in report_page(ConformReport(request, files, [(job, claim)]))
