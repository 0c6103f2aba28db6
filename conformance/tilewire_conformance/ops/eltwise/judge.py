"""Judges an executed eltwise descriptor from its bytes."""

import numpy as np

from tilewire.families.eltwise import BUILDS, Function
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution
from tilewire_conformance.ops.replica_places import output_places


def judge(run: Execution) -> None:
    """Each output element must be the function of the input elements at its place."""
    block, build = run.block, run.build
    if block.function not in tuple(Function):
        run.decline(f"function {block.function} is unknown")
    if block.probe_no_write:
        run.decline("probe_no_write leaves no result")
    # The op's tolerance asks only for the format of the output.
    alike = [name for name, other in BUILDS.items() if other.output == build.output]
    if not alike:
        run.decline(f"no tolerance is known for an output in {build.output}")
    shape, arrays = (block.tile_count * TILE_ROWS, TILE_ROWS), {}
    for name in "ab" if block.reads_b else "a":
        words = run.tensor(name, shape, getattr(build, name)).read(run.before).view(np.uint32)
        arrays[name] = (words & 0xFFFF0000).view(np.float32)  # these programs read only bf16's bits
    options = {"function": Function(block.function).name.lower().replace("_", "-")}
    for place in output_places(run):
        y = Output.of(run.tensor(place, shape, build.output))
        run.expect_op(
            "eltwise", arrays, {"y": y}, program=alike[0], row0=bool(block.row0), **options
        )
