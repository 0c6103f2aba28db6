"""The pytest plugin: `pytest --tilewire-testee COMMAND` adds one test for each vector.

pytest imports this in every project where tilewire is installed, so it only declares options.
"""

import pytest

_SINGLE = {
    "testee": ("NAME", "Run the vectors through python, c, cpp, rv32, rust or a command."),
    "headers": ("DIR", "A folder with the real headers."),
    "known_failures": ("FILE", "Ids or globs of the cases that must fail."),
    "timeout": ("SECONDS", "How long one answer may take."),
}
_REPEATED = {
    "include": ("DIR", "Where the headers' includes are. May be repeated."),
    "family": ("NAME", "Only this family. May be repeated."),
    "schema": ("FILE", "A Python file with families of your own. May be repeated."),
    "vectors": ("PATH", "A vector file or folder, in place of the shipped ones. May be repeated."),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Each option may also be set in pytest's configuration file."""
    group = parser.getgroup("tilewire", "tilewire's conformance vectors")
    for name, (metavar, meaning) in (_SINGLE | _REPEATED).items():
        repeated = name in _REPEATED
        flag = f"--tilewire-{name.replace('_', '-')}"
        group.addoption(
            flag, metavar=metavar, help=meaning, action="append" if repeated else "store"
        )
        if repeated:
            parser.addini(f"tilewire_{name}", meaning, type="args")
        else:
            parser.addini(f"tilewire_{name}", meaning)


def pytest_configure(config: pytest.Config) -> None:
    """Do nothing more unless a testee is named."""
    for name in ("testee", "headers"):
        if config.getoption(f"tilewire_{name}") == "":  # an unset variable in a script
            raise pytest.UsageError(f"--tilewire-{name} is empty; give a value")
    if config.getoption("tilewire_testee") is not None or config.getini("tilewire_testee"):
        from tilewire_conformance.pytest_plugin.session import Conformance

        config.pluginmanager.register(Conformance(config), "tilewire-conformance")
    elif any(config.getoption(f"tilewire_{name}") for name in _SINGLE | _REPEATED):
        raise pytest.UsageError("the --tilewire-* options do nothing without --tilewire-testee")
