'''The ledger: for each mutant that passes the vectors, why no vector can fail it.

survivors/ has a TOML file for each folder of `ops/`. Each table names a class, and gives one reason
for the mutants that it lists, a line each:

    [[equivalent]]
    reason = "A rule refuses a block with no tiles, so the count is never 0."
    mutants = """
    copy.kernel.run: count > 0 -> count >= 0
    """
'''

import tomllib
from pathlib import Path

FOLDER = Path(__file__).with_name("survivors")
# Each class, and the verdicts that do not contradict it.
CLASSES = {
    # It does the same as the kernel on every block that the rules accept and the model runs.
    "equivalent": {"same", "unreached"},
    # It only moves roundings within the stated tolerance, as a right kernel may.
    "rounding": {"same", "within-tolerance"},
    # It changes only bytes, or behaviour, that the protocol leaves open.
    "unspecified": {"same", "unreached", "within-tolerance", "only-findings"},
    # It changes only what final memory cannot show: a read, the order of writes, a finding.
    "invisible": {"same", "unreached", "only-findings"},
}


def read(folder=FOLDER):
    """The class of each mutant that is listed."""
    entries = {}
    for path in sorted(folder.glob("*.toml")):
        for label, tables in tomllib.loads(path.read_text()).items():
            if label not in CLASSES:
                raise ValueError(f"{path.name}: {label} is none of {', '.join(CLASSES)}")
            for table in tables:
                if table.keys() != {"reason", "mutants"} or not all(table.values()):
                    raise ValueError(f"{path.name}: each table needs a reason and its mutants")
                for name in table["mutants"].strip().splitlines():
                    if name in entries:
                        raise ValueError(f"{path.name}: {name} is listed twice")
                    entries[name] = label
    return entries


def problems(entries, survivors):
    """A line for each disagreement between the ledger and the survivors' verdicts."""
    found = [f"stale: {name}" for name in entries if name not in survivors]
    for name, verdict in survivors.items():
        if name not in entries:
            found.append(f"unexplained ({verdict}): {name}")
        elif verdict not in CLASSES[entries[name]]:
            found.append(f"listed as {entries[name]}, but {verdict}: {name}")
    return found
