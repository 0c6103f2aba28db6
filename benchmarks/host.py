"""The example host in C over the host protocol, against the same layer staged from Python."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from benchmarks.delta import HEAD_SIZE, K_HEADS, V_HEADS
from benchmarks.measure import Row, side_by_side
from tilewire.staging import BANKS, Image
from tilewire.staging.deltanet import ConvLayer, DeltaLayer, Plan, upload_strips
from tilewire_conformance.hosting import run_host
from tilewire_conformance.models import Models, open_device

ROOT = Path(__file__).parents[1]
POSITIONS, TAPS, CHANNELS = 512, 4, (2 * K_HEADS + V_HEADS) * HEAD_SIZE
MOST_TIMES_AS_LONG = 3


def _from_python(models: Models, arrays: list[NDArray[np.float32]], oracles: bool) -> int:
    """The same descriptors as the example sends. Only the example pays for making up inputs."""
    (x, weight, decay, beta), image = arrays, Image()
    qkv = ConvLayer(image, weight, constants_at=BANKS[1]).stage(upload_strips(image, "x", x))
    delta = DeltaLayer(image, v_heads=V_HEADS, k_heads=K_HEADS, head_size=HEAD_SIZE)
    y = delta.stage(qkv, decay, beta, plan=Plan(sub_chunks=False))
    device = open_device(models=models, oracles=oracles).run(image).check()
    y.read(device)
    return sum(trace.name == "gdnc" for trace in device.traces)


def _from_c(models: Models, program: Path, oracles: bool) -> int:
    command = [str(word) for word in (program, POSITIONS, K_HEADS, V_HEADS, HEAD_SIZE)]
    run = run_host(command, models=models, oracles=oracles, stdout=subprocess.DEVNULL)
    return sum(trace.name == "gdnc" for trace in run.device.check().traces)


def c_host(_headers: Path | None) -> Iterator[Row]:
    """512 Ornith positions of CONV and DELTA, without the oracles and with them."""
    rng, models, limit = np.random.default_rng(0), Models(), 2 / HEAD_SIZE**0.5
    arrays = [
        rng.uniform(low, high, shape).astype(np.float32)
        for low, high, shape in (
            (-1, 1, (POSITIONS, CHANNELS)),
            (-limit, limit, (CHANNELS, TAPS)),
            (0.9, 0.999, (POSITIONS, V_HEADS)),
            (0.1, 0.9, (POSITIONS, V_HEADS)),
        )
    ]
    with TemporaryDirectory() as folder:
        program = Path(folder, "host")
        sources = "examples/host/gated_delta_host.c", "conformance/client/tilewire_client.c"
        flags = "-O2", "-Iheaders/include", "-Iconformance/client", "-o", program
        subprocess.run([os.environ.get("CC", "cc"), *flags, *sources, "-lm"], cwd=ROOT, check=True)
        for oracles, rounds in ((False, 9), (True, 3)):
            ours = partial(_from_c, models, program, oracles)
            peer = partial(_from_python, models, arrays, oracles)
            assert ours() == peer() == 2 * POSITIONS // 32
            cost, peer_cost = side_by_side(ours, peer, rounds=rounds)
            work = f"the C host, 512 positions, {'with' if oracles else 'no'} oracles"
            is_met = cost.seconds <= MOST_TIMES_AS_LONG * peer_cost.seconds
            yield Row(work, cost, "the same from Python", peer_cost, "0.33x", is_met)
