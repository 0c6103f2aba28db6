"""Generate tokens with a small hybrid model on the device model, and dump each core's ring.

    python examples/hybrid_model.py [FOLDER]
    tilewire decode queue FOLDER/attention-2-2.bin

The layers are wired in tilewire_conformance/ops/hybrid/; docs/foundry/ops.md describes them.
"""

import sys
from collections import Counter
from pathlib import Path

from tilewire.families.queue import QUEUE_BASE, QUEUE_BYTES
from tilewire.files import writing
from tilewire.staging import Image
from tilewire_conformance.models import run_op

prompt = [7 * position % 192 for position in range(40)]
result = run_op(
    "hybrid",
    {"prompt": prompt},
    options={"tokens": 4, "temperature": 0.8, "top_p": 0.9},
    image=Image(capacity=64),  # rings so long that no descriptor is overwritten
)
device = result.device

print("tokens:", *result.outputs["tokens"])
for comparison in result.comparisons:
    print(f"{comparison.output}: off by {comparison.error:.3f}, allowed {comparison.tolerance:.3f}")
counts = Counter(trace.name for trace in device.traces)
print(f"{counts.total()} descriptors on {len(device.cores)} cores:")
print(", ".join(f"{count} {family}" for family, count in counts.most_common()))
print("problems:", *result.problems or ["none"])

for folder in map(Path, sys.argv[1:2]):
    folder.mkdir(parents=True, exist_ok=True)
    for (x, y), program in result.image.programs.items():
        with writing(folder / f"{program.kind}-{x}-{y}.bin") as dump:
            dump.write(device.read((x, y), QUEUE_BASE, QUEUE_BYTES).tobytes())
sys.exit(0 if result.holds else 1)
