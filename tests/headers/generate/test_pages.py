import re
from xml.etree import ElementTree

import construct as c
import pytest

from tests.conformance.conform import toy
from tilewire.expr import nodes as e
from tilewire.families import Catalog
from tilewire.layout import Family
from tilewire_headers.check.recorded import recording_of
from tilewire_headers.generate.markdown import formula
from tilewire_headers.generate.pages import doc_pages
from tilewire_headers.generate.picture import layout_svg

FIX = "run: tilewire gen docs -o docs/foundry/families"


def boxes(variant):
    """Each field's name, with the row, lowest bit and width that its box shows."""
    groups = ElementTree.fromstring(layout_svg(variant)).findall("{*}g")
    rects = {g.find("{*}title").text.split(",")[0]: g.find("{*}rect").attrib for g in groups}
    spans = {n: [float(r[key]) for key in ("y", "x", "width")] for n, r in rects.items()}
    rows = sorted({y for y, _, _ in spans.values()})
    right = max(x + width for _, x, width in spans.values())
    bit = (right - min(x for _, x, _ in spans.values())) / 32
    return {n: (rows.index(y), (right - x - w) / bit, w / bit) for n, (y, x, w) in spans.items()}


def test_the_committed_pages_are_fresh(root):
    committed = {p.name: p.read_text("utf-8") for p in (root / "docs/foundry/families").iterdir()}
    wanted = doc_pages(list(Catalog()), recording_of)
    assert not [name for name in wanted if committed.get(name) != wanted[name]], FIX
    assert not committed.keys() - wanted.keys(), "delete these from docs/foundry/families"


def test_every_link_leads_to_a_page_and_every_rule_and_field_is_on_one():
    for family in Catalog():
        pages = doc_pages([family], recording_of)
        (page,) = [text for name, text in pages.items() if re.fullmatch(r"[a-z].*\.md", name)]
        assert set(re.findall(r"\]\(([^)#]+)", page + pages["README.md"])) == set(pages)
        assert listed_rules(page) == {(rule.name, rule.level) for rule in family.rules}
        assert all(re.search(f" `{n}`(,| \\|)", page) for v in family.variants for n in v.slots)


def listed_rules(page):
    rows = re.findall(r"^\| (`.*?`) \| (header|device|host|hazard) \|", page, re.MULTILINE)
    return {(name.strip("`"), level) for names, level in rows for name in names.split(", ")}


def test_a_page_that_links_to_an_earlier_one_loses_no_rule_or_field():
    families = [Catalog()[name] for name in ("embedding", "kv-append")]
    pages = doc_pages(families, recording_of)
    first, second = pages["embedding.md"], pages["kv-append.md"]
    assert "The fields and operands are the same as in [embedding](embedding.md)." in second
    assert "the rules of [embedding](embedding.md) except `row-fits-buffer`, and also" in second
    assert listed_rules(second) == {("row-fits-buffer", "device")}
    assert listed_rules(first) == {(rule.name, rule.level) for rule in families[1].rules}


def test_the_matmul_block_word_is_drawn_where_the_header_has_it():
    drawn = boxes(Catalog()["matmul"].variants[0])
    assert drawn["column_block"] == (15, 0, 16)
    assert drawn["row_block"] == (15, 16, 8)
    assert drawn["tile_rows"] == (0, 0, 32)


def test_every_field_is_named_in_full_in_its_picture():
    for variant in [v for family in (*Catalog(), toy.FAMILY) for v in family.variants]:
        texts = ElementTree.fromstring(layout_svg(variant)).findall(".//{*}text")
        assert {text.text for text in texts} >= set(variant.slots)


def test_a_formula_means_what_its_expression_does():
    a, b, c = map(e.var, "abc")
    values = {"a": 1000, "b": 7, "c": 3}
    operators = [
        e.Operator.ADD,
        e.Operator.SUB,
        e.Operator.MUL,
        e.Operator.DIV,
        e.Operator.MOD,
        e.Operator.SHL,
        e.Operator.AND,
        e.Operator.OR,
    ]
    for outer in operators:
        for inner in operators:
            left, right = e.binary(inner, a, b), e.binary(inner, b, c)
            for root in (e.binary(outer, left, c), e.binary(outer, a, right)):
                python = formula(root).strip("`").replace("\\", "").replace("/", "//")
                assert eval(python, dict(values)) % 2**32 == e.evaluate(root, values), python


def test_a_users_text_stays_text(tilewire, tmp_path):
    assert tilewire("gen", "docs", "--schema", toy.__file__, "-o", tmp_path).exit_code == 0
    assert {p.name for p in tmp_path.iterdir()} == {"README.md", "toy.md", "toy.block.svg"}
    page = (tmp_path / "toy.md").read_text().split("-->", 1)[1]
    assert "<" not in page
    assert page.count(r"&lt;/script&gt; \| \[link\](x) &amp; \*stars\*") == 4
    assert "the schema is assumed" in page
    picture = ElementTree.parse(tmp_path / "toy.block.svg")
    assert picture.find(".//{*}title").text.endswith(toy.MARKUP)


def test_check_finds_a_stale_page(tilewire, tmp_path):
    arguments = ("gen", "docs", "rope", "-o", tmp_path)
    assert [tilewire(*arguments, *more).exit_code for more in ([], [], ["--check"])] == [0, 0, 0]
    with (tmp_path / "rope.md").open("a") as page:
        page.write("more")
    assert tilewire(*arguments, "--check").exit_code == 1


def test_a_readme_of_ones_own_is_kept(tilewire, tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    assert tilewire("gen", "docs", "rope", "-o", tmp_path).exit_code == 2
    assert [p.read_text() for p in tmp_path.iterdir()] == ["Mine"]


@pytest.mark.parametrize("output", [(), ("-o", "page.md")])
def test_a_folder_is_needed(tilewire, output):
    result = tilewire("gen", "docs", "rope", *output)
    assert result.exit_code == 2
    assert "give a folder" in result.stderr


def test_a_page_describes_the_elements_of_a_tail():
    element = c.Struct("key" / c.Int8ul, "step" / c.Int16sb)
    family = Family("put", c.Struct("n" / c.Int32ul, "rows" / element[c.this.n]))
    page = doc_pages([family], recording_of)["put.md"]
    assert "`rows` starts at byte 4. Its length follows from `n`, and each element is 3" in page
    assert "| bytes 1-2 | 16-bit signed, big-endian | `rows.step` |" in page
