"""The mistakes of a first day with the README get an error that says what to do."""

import pytest

RING = "#include <stdint.h>\nstruct ring { uint32_t size; };\n"
QUEUE = '#include "align.h"\nstruct queue { slot_t slot; };\n'
SCHEMA = """
from construct import Int32ul, Struct
from tilewire.layout import Family
FAMILY = Family("ring", Struct("size" / Int32ul))
"""


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("encode desc len=5", "a family of your own needs --schema FILE"),
        ("decode desc ring.h", "a family of your own needs --schema FILE"),
        ("init ring.h --struct nothing", "unknown struct 'nothing'; choose from ring\n"),
        ("init queue.h --struct queue", "pass -I for the includes that were not found: align.h"),
        ("encode ring --schema ring.h size=1", "ring.h: no such module; a schema file ends in .py"),
        ("fuzz gdnc --require decode", "--require has no effect on computes"),
        ("lock .", "lock each header in it"),
        ("vectors run --schema ring.py --select decod", "the kinds are decode, encode,"),
        ("vectors run --schema ring.py --testee ring.py", "such as './host' or 'python host.py'"),
    ],
)
def test_the_error_says_what_to_do(command, advice, tilewire, need, tmp_path, monkeypatch):
    need("cc")
    monkeypatch.chdir(tmp_path)
    for name, text in (("ring.h", RING), ("queue.h", QUEUE), ("ring.py", SCHEMA)):
        (tmp_path / name).write_text(text)
    result = tilewire(*command.split())
    assert result.exit_code == 2
    assert advice in result.stderr
