import re

from tilewire.families import Catalog


def test_the_pages_python_runs(root):
    (code,) = re.findall(
        r"```python\n(.*?)```", (root / "docs/foundry/ops.md").read_text(), re.DOTALL
    )
    exec(code, scope := {})
    assert len(scope["device"].traces) == 12


def test_the_rules_that_it_names_exist(root):
    page = (root / "docs/foundry/ops.md").read_text()
    table = page[page.index("| Block | Rule |") : page.index("## Modes")]
    named = set(re.findall(r"`([a-z0-9-]+)`", table))
    families = [Catalog()[name] for name in ("attention", "topk", "sample", "reduce")]
    assert named
    assert named <= {rule.name for f in families for rule in f.rules if rule.level == "device"}
