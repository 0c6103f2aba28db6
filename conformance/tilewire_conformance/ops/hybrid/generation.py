"""The host's loop: prefill the prompt in bands of 32 positions, then decode token by token."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.families.selection.records import EMITTED_CAPACITY
from tilewire.staging import BANKS, Buffer, Image, Memory, eltwise, embedding, sample, topk
from tilewire.staging.operands import require_within
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.ops.hybrid.attention_layer import AttentionLayer
from tilewire_conformance.ops.hybrid.delta_layer import GatedDeltaLayer
from tilewire_conformance.ops.hybrid.parameters import UploadedWeights
from tilewire_conformance.ops.hybrid.weights import VOCABULARY, Weights

MAX_PROMPT = 1024


class ForwardPass(NamedTuple):
    """The positions that go through the layers together, and the buffer for their logits."""

    positions: range
    logits: Buffer


class Generation:
    """Loads the model into an image, for one prompt.

    Args:
        image: Where it all goes.
        weights: From `random_weights`.
        prompt: Token ids.
        tokens: How many to draw. The last is not fed back.
        count: How many of the largest logits each draw chooses from.
        settings: How it chooses.
    """

    def __init__(
        self,
        image: Image,
        weights: Weights,
        prompt: NDArray[Any],
        *,
        tokens: int,
        count: int,
        settings: sample.Settings,
    ):
        require_within("hybrid", "the prompt's length", len(prompt), 1, MAX_PROMPT)
        for at, token in enumerate(prompt.tolist()):
            require_within("hybrid", f"prompt[{at}]", token, 0, VOCABULARY - 1)
        require_within("hybrid", "tokens", tokens, 1, EMITTED_CAPACITY)
        self._image, self._prompt = image, prompt
        length = len(prompt) + tokens - 1
        self._table = embedding.upload_table(image, weights["embedding"])
        self._parameters = UploadedWeights(image, weights)
        self._delta = GatedDeltaLayer(image, self._parameters, weights)
        self._attention = AttentionLayer(image, self._parameters, positions=length)
        self.selector = topk.load(image, vocabulary=VOCABULARY, count=count)
        sample.start(image, self.selector, settings)
        firsts = [*range(0, len(prompt), TILE_ROWS), *range(len(prompt), length + 1)]
        self.steps = [
            ForwardPass(
                span, image.allocate("logits", (len(span), VOCABULARY), "bf16", at=BANKS[6])
            )
            for span in map(range, firsts, firsts[1:])
        ]

    def stage(self) -> None:
        """Stage every step. The host reads nothing back on the way."""
        for step in self.steps:
            self._forward(step)
            if step.positions.stop >= len(self._prompt):
                topk.stage(self._image, step.logits, self.selector, row=len(step.positions) - 1)
                # The token goes from the sampler's core straight into the embedding's.
                sample.stage(self._image, self.selector, slot=self._table.ids)

    def read_logits(self, memory: Memory) -> NDArray[np.float32]:
        """Read back the logits of every position, as [positions, vocabulary]."""
        return np.concatenate([step.logits.read(memory) for step in self.steps])

    def _forward(self, step: ForwardPass) -> None:
        image, parameters, positions = self._image, self._parameters, step.positions
        is_decode = positions.start >= len(self._prompt)
        x = embedding.stage(image, self._table, None if is_decode else self._prompt[positions])
        h = parameters.norm(x, "delta_norm")
        mixed = self._delta.stage(h, len(positions), is_decode=is_decode)
        x = eltwise.stage(image, "add", x, mixed)
        h = parameters.norm(x, "attention_norm")
        mixed = self._attention.stage(h, positions, is_decode=is_decode)
        x = eltwise.stage(image, "add", x, mixed)
        h = parameters.norm(x, "mlp_norm")
        x = parameters.add_mlp(x, h)
        parameters.project(parameters.norm(x, "final_norm"), "head", out=step.logits)
