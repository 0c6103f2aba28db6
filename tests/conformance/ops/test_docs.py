import re

from tilewire.families import Catalog


def test_the_page_on_ops_names_real_device_rules(root):
    page = (root / "docs/foundry/ops.md").read_text()
    sentence = re.search(r"at once, by the rules (.*?)\.", " ".join(page.split()))[1]
    named = set(re.findall(r"`([a-z0-9-]+)`", sentence))
    families = [Catalog()[name] for name in ("attention", "topk", "sample", "reduce")]
    assert named
    assert named <= {rule.name for f in families for rule in f.rules if rule.level == "device"}
