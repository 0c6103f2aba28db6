"""The share of real inline functions and function-like macros that the prover cannot lower.

Usage: python benchmarks/prover_reach.py /usr/include/linux /usr/include/infiniband ...

Each header directly inside the folders is read alone. Only what it defines itself is counted.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from tilewire.errors import TilewireError
from tilewire_headers.drift.routines import function_routine, macro_routine
from tilewire_headers.reader import read_header
from tilewire_headers.reader.traits import is_decoration

_HAS_CODE = re.compile(rb"inline|#\s*define \w+\(")


def reasons(path: Path) -> list[tuple[str, str]]:
    """The kind of each routine of a header, with the reason why it is not lowered, or ""."""
    header = read_header(path)
    routines = [("functions", function_routine(header, name)) for name in header.functions]
    routines += [
        ("macros", macro_routine(header, macro, list(macro.expansion)))
        for name, macro in header.macros.items()
        if macro.parameters is not None and macro.expansion
        if name not in header.functions and not is_decoration(macro)
    ]
    own = ((kind, r.meaning()) for kind, r in routines if r.place.file == header.name)
    return [(kind, meaning if isinstance(meaning, str) else "") for kind, meaning in own]


def main() -> None:
    """Print the shares, and the most common reasons."""
    found: list[tuple[str, str]] = []
    for path in sorted(path for folder in sys.argv[1:] for path in Path(folder).glob("*.h")):
        try:
            found += reasons(path) if _HAS_CODE.search(path.read_bytes()) else []
        except TilewireError as error:
            print(f"not read: {error}")
    for kind in ("functions", "macros"):
        total = sum(k == kind for k, _ in found)
        beyond = Counter(re.sub("`.*?`", "...", why) for k, why in found if k == kind and why)
        print(f"{kind}: {beyond.total()} of {total} are beyond the prover")
        for reason, count in beyond.most_common(12):
            print(f"  {count:4} {reason}")


if __name__ == "__main__":
    main()
