"""`make fuzz`: python -m tests.properties.fuzz SECONDS [PYTEST'S ARGUMENTS]

Runs every Hypothesis test in random order, with fresh seeds, again and again until the time is up
or one fails. A test that has started is allowed to finish.
"""

import argparse
import itertools
import random
import time

import pytest


class Repeat:
    """A pytest plugin that replaces the one pass over the tests."""

    def __init__(self, seconds):
        self.seconds = seconds

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed or not session.items:
            return None  # pytest reports the errors of collection, or that there is no test
        deadline = time.monotonic() + self.seconds
        random.shuffle(session.items)
        for item in itertools.cycle(session.items):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            if session.testsfailed or time.monotonic() > deadline:
                break
        return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    given, rest = parser.parse_known_args()
    chosen = ["-q", "-m", "hypothesis", "--hypothesis-profile=fresh"]
    counting = ["-o", "console_output_style=classic"]
    raise SystemExit(pytest.main([*chosen, *counting, *rest], [Repeat(given.seconds)]))
