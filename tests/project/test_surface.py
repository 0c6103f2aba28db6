"""What is public stays, and what is added is added on purpose."""

import pytest

from tests.project import surface


@pytest.fixture(scope="module")
def both():
    return [
        {(name, part) for name, parts in side.items() for part in ("", *parts)}
        for side in (surface.recorded(), surface.current())
    ]


def test_nothing_public_is_gone_or_has_moved(both):
    recorded, current = both
    assert recorded
    assert recorded - current == set()


def test_everything_public_is_recorded(both):
    recorded, current = both
    assert current - recorded == set(), "to keep these for good: python -m tests.project.surface"
