"""Ways to damage a JSON document or some bytes, drawn from Hypothesis so that they shrink."""

from copy import deepcopy

from hypothesis import strategies as st

ODD_VALUES = [None, True, 0, 1, 3, -1, 2**32 - 1, 2**64, 0.5, "", "fp32", [], [1, 2], [[]], {}]


def _places(node):
    keys = range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ()
    return [place for key in keys for place in [(node, key), *_places(node[key])]]


def damage(data, document):
    """Replace or remove one value anywhere in a document, in place."""
    places = _places(document)
    node, key = places[data.draw(st.integers(0, len(places) - 1), label="place")]
    if data.draw(st.integers(0, 4), label="4 removes it") == 4:
        del node[key]
    else:
        node[key] = deepcopy(data.draw(st.sampled_from(ODD_VALUES), label=f"at {key!r}"))


@st.composite
def spliced(draw, raw, pieces):
    """The bytes with up to three short stretches each replaced by one of `pieces`."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(raw)))
        raw = raw[:start] + draw(pieces) + raw[start + draw(st.integers(0, 12)) :]
    return raw
