"""DELTA through descriptors, against the chunked PyTorch code in transformers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import NotMeasuredError, Row, against, side_by_side
from tilewire.staging import Image
from tilewire_conformance.models import Arrays, Models, open_device
from tilewire_conformance.models.inputs import checked_options
from tilewire_conformance.ops.deltanet.cases import delta_data

V_HEADS, K_HEADS, HEAD_SIZE = 32, 16, 128


def ornith(positions: int) -> Arrays:
    """Inputs of Ornith's shape."""
    return delta_data(positions, V_HEADS, K_HEADS, HEAD_SIZE)(np.random.default_rng(0))


def through_descriptors(arrays: Arrays) -> Callable[[], Arrays]:
    """Stage, encode, execute with the sanitizer on, and read y and the state back."""
    models = Models()
    op = models.op("gdnc-delta")
    options = checked_options(op, {})

    def run() -> Arrays:
        image = Image()
        staged = op.stage(image, arrays, options)
        device = open_device(models=models).run(image)
        device.check()
        return {name: output.read(device) for name, output in staged.outputs.items()}

    return run


def _in_torch(arrays: Arrays) -> Callable[[], Any]:
    try:
        import torch
        from transformers.models.qwen3_next.modeling_qwen3_next import torch_chunk_gated_delta_rule
    except ImportError as error:
        raise NotMeasuredError("DELTA's peer needs `pip install torch transformers`") from error
    torch.set_num_threads(1)
    # Converting to its conventions is not charged to it.
    q, k = (np.tile(arrays[name], (1, V_HEADS // K_HEADS, 1)) for name in "qk")
    given = q, k, arrays["v"], np.log(arrays["decay"]), arrays["beta"], arrays["state"].mT.copy()
    *inputs, state = (torch.from_numpy(array[None]) for array in given)
    return torch.inference_mode()(
        lambda: torch_chunk_gated_delta_rule(*inputs, initial_state=state, output_final_state=True)
    )


def prefill(_headers: Path | None) -> Iterator[Row]:
    """512 positions, one thread each."""
    arrays = ornith(512)
    ours, peer = through_descriptors(arrays), _in_torch(arrays)
    np.testing.assert_allclose(ours()["y"], peer()[0][0].numpy(), atol=1e-5)
    ours_cost, peer_cost = side_by_side(ours, peer)
    peer_cost = peer_cost._replace(peak_bytes=None)  # PyTorch allocates where Python cannot see
    yield against("DELTA, 512 positions", ours_cost, "torch_chunk_gated_delta_rule", peer_cost, 1.3)
