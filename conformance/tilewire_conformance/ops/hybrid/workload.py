"""The hybrid model's cases, and the wiring mistakes that they must catch."""

from collections.abc import Callable
from typing import Any

from tilewire.staging import (
    Image,
    attention,
    fused,
    gdn_gate,
    kv_append,
    matmul,
    reduce,
    rope,
    sample,
    topk,
)
from tilewire_conformance.models import Case, Fault
from tilewire_conformance.models.model import OpSet
from tilewire_conformance.ops.hybrid.op import OP
from tilewire_conformance.ops.hybrid.weights import VOCABULARY
from tilewire_conformance.precision import Precision

Stager = Callable[..., Any]


def _case(name: str, prompt: int, precisions: tuple[Precision, ...], **options: Any) -> Case:
    return Case(
        name,
        OP.name,
        lambda rng: {"prompt": rng.integers(0, VOCABULARY, prompt)},
        options,
        precisions=precisions,
    )


_CASES = (
    _case("short", 5, (Precision.FP32, Precision.TF32), tokens=3),
    # Its last band is too short for gdnc's CONV, so gdn takes the window over within the prefill.
    _case("two-row-tail", 34, (Precision.FP64, Precision.FP32), tokens=1, weight_seed=1),
    # Decode crosses position 64, where attention goes from one partial to two.
    _case(
        "across-blocks",
        62,
        (Precision.FP32, Precision.TENSIX),
        tokens=5,
        weight_seed=2,
        temperature=0.8,
        top_p=0.9,
        repeat_penalty=1.1,
        repeat_window=8,
    ),
)


def _with_changed_keywords(**changes: Callable[[Any], Any]) -> Stager:
    """Calls a stager with some of its keywords changed."""
    return lambda stage, *args, **given: stage(
        *args, **given | {name: change(given[name]) for name, change in changes.items()}
    )


def _angles_from(first: Callable[[range], int]) -> Stager:
    """Uploads the angles of other positions under the name of those that were asked for."""

    def upload(original: Stager, image: Image, asked: range, **given: Any) -> Any:
        others = range(first(asked), first(asked) + len(asked))
        return original(image, others, **given)._replace(positions=asked)

    return upload


def _append_early(stage: Stager, image: Image, source: Any, cache: Any, *, position: int) -> Any:
    return stage(image, source, cache, position=max(position - 1, 0))


def _clearing_at_each_draw(name: str) -> Stager:
    """Clears a buffer after each draw."""

    def draw(stage: Stager, image: Image, *args: Any, **given: Any) -> Any:
        buffer = image.buffers[name]
        image.write_bytes(buffer, bytes(buffer.size_bytes))
        return stage(image, *args, **given)

    return draw


def _skip_l2_norm(stage: Stager, image: Image, x: Any, constants: Any, **given: Any) -> Any:
    return x if constants.function == "l2-norm" else stage(image, x, constants, **given)


def _swap_gate_and_up(stage: Stager, image: Image, x: Any, gate: Any, up: Any) -> Any:
    return stage(image, x, up, gate)


def _skip_await(stage: Stager, image: Image, *args: Any, **given: Any) -> Any:
    product = stage(image, *args, **given)
    image.steps.pop()
    return product


def _wiring_fault(
    name: str, summary: str, module: Any, function: str, replacement: Stager, case: str = "short"
) -> Fault:
    return Fault(name, summary, f"{OP.name}/{case}", patch=(module, function, replacement))


_FAULTS = (
    _wiring_fault(
        "rope-one-behind",
        "Decode rotates by the angles of the position before",
        rope,
        "upload_table",
        _angles_from(lambda asked: asked.start - (len(asked) == 1)),
    ),
    _wiring_fault(
        "rope-restarts",
        "Each band of the prompt is rotated from position 0",
        rope,
        "upload_table",
        _angles_from(lambda asked: 0),
        case="two-row-tail",
    ),
    _wiring_fault(
        "append-one-early",
        "Decode writes its key and value over the last position's",
        kv_append,
        "stage",
        _append_early,
    ),
    _wiring_fault(
        "own-key-unseen",
        "Decode attends to the earlier positions only",
        attention,
        "decode",
        _with_changed_keywords(length=lambda length: length - 1),
    ),
    _wiring_fault(
        "state-not-carried",
        "Each decode step starts from a zero delta state",
        sample,
        "stage",
        _clearing_at_each_draw("state"),
    ),
    _wiring_fault(
        "window-not-carried",
        "Each decode step starts from an empty convolution window",
        sample,
        "stage",
        _clearing_at_each_draw("window"),
    ),
    _wiring_fault(
        "gates-swapped",
        "The gate op is given beta's projection as alpha, and alpha's as beta",
        gdn_gate,
        "stage_compact",
        lambda stage, image, alpha, beta, *args, **given: stage(image, beta, alpha, *args, **given),
    ),
    _wiring_fault("no-l2-norm", "q and k are not normalised", reduce, "stage", _skip_l2_norm),
    _wiring_fault(
        "silu-on-up", "The MLP's SiLU is on the wrong branch", fused, "swiglu", _swap_gate_and_up
    ),
    _wiring_fault(
        "token-not-fed-back",
        "The sampler has no token slot, so decode embeds a stale id",
        sample,
        "stage",
        _with_changed_keywords(slot=lambda slot: None),
    ),
    _wiring_fault(
        "drawn-from-row-0",
        "The first token is drawn from the prompt's first logits, not its last",
        topk,
        "stage",
        _with_changed_keywords(row=lambda row: 0),
    ),
    _wiring_fault("no-await", "The host does not wait for a product", matmul, "stage", _skip_await),
)

WORKLOAD = OpSet(ops=[OP], cases=_CASES, faults=_FAULTS)
