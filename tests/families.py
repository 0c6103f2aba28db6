"""Every family, for the tests that must hold for all of them."""

import pytest

from tilewire.families import Catalog

CATALOG = Catalog()
every_family = pytest.mark.parametrize("family", list(CATALOG), ids=CATALOG.names())


def words(text):
    return [int(word, 16) for word in text.split()]


def broken(family, block, **context):
    return [problem.name for problem in family.problems(block, **context)]
