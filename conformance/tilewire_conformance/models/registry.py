"""Find models by family or by op: built in, from an installed package, or from a schema file."""

from collections.abc import Iterator
from functools import cached_property
from pkgutil import resolve_name

from tilewire.catalog import Catalog
from tilewire.errors import SchemaError, unknown_name
from tilewire_conformance.device import Budget, Device, Kernel, NotModelledError
from tilewire_conformance.models.model import Model, Op, OpSet
from tilewire_conformance.precision import Precision

_ENTRY_POINTS = "tilewire.models"
_BUILT_IN = {
    "matmul": "matmul",
    "gdnc": "gdnc",
    "gdn": "gdn",
    "eltwise": "eltwise",
    "reduce": "reduce",
    "embedding": "embedding",
    "kv-append": "kv_append",
    "rope": "rope",
    "topk": "topk",
    "sample": "sample",
    "attention": "attention",
}
_WORKLOADS = {"hybrid": "tilewire_conformance.ops.hybrid.workload:WORKLOAD"}


class Models:
    """The models that commands know. Each is imported when it is first asked for.

    Args:
        catalog: Each `Model` in one of its schema files is added, and replaces any other.
    """

    def __init__(self, catalog: Catalog | None = None):
        self.catalog = catalog or Catalog()
        values = [value for module in self.catalog.modules for value in vars(module).values()]
        self.own = {value.family.name: value for value in values if isinstance(value, Model)}

    def names(self) -> list[str]:
        """The names of the families that have a model."""
        return list(dict.fromkeys([*_BUILT_IN, *self._installed, *self.own]))

    def __iter__(self) -> Iterator[Model]:
        return map(self.__getitem__, self.names())

    def __getitem__(self, family: str) -> Model:
        if family in self.own:
            return self.own[family]
        if family in _BUILT_IN:
            target = f"tilewire_conformance.ops.{_BUILT_IN[family]}.cases:MODEL"
        elif family in self._installed:
            target = self._installed[family]
        else:
            raise unknown_name("model", family, self.names())
        model = resolve_name(target)
        if not isinstance(model, Model) or model.family.name != family:
            raise SchemaError(f"{target} is not a Model of the family {family}")
        return model

    def workload_names(self) -> list[str]:
        """`names`, and then the workloads that span several families."""
        return list(dict.fromkeys([*self.names(), *_WORKLOADS]))

    def workload(self, name: str) -> OpSet:
        """A family's model, or a workload that spans several families."""
        if name in _WORKLOADS and name not in self.names():
            workload: OpSet = resolve_name(_WORKLOADS[name])
            return workload
        return self[name]

    def ops(self) -> list[Op]:
        """Every op."""
        return [op for name in self.workload_names() for op in self.workload(name).ops]

    def op(self, name: str) -> Op:
        """An op. If its name starts with its family's, no other model is imported."""
        for family in self._likeliest_first(name):
            for op in self.workload(family).ops:
                if op.name == name:
                    return op
        raise unknown_name("op", name, [op.name for op in self.ops()])

    def kernel(self, family: str) -> Kernel:
        """A family's kernel. A revision with no model of its own runs on its family's."""
        for name in (family, family.partition("@")[0]):
            if name in self.own or name in _BUILT_IN or name in self._installed:
                return self[name].kernel
        raise NotModelledError(f"the family {family} has no Model, and so no kernel")

    def _likeliest_first(self, op: str) -> Iterator[str]:
        yield from self.own
        yield from (name for name in _BUILT_IN if f"{op}-".startswith(f"{name}-"))
        yield from sorted(self.workload_names(), key=lambda name: not op.startswith(name))

    @cached_property
    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {entry.name: entry.value for entry in sorted(entry_points(group=_ENTRY_POINTS))}


def open_device(
    *,
    precision: Precision | str = Precision.FP32,
    budget: Budget | None = None,
    models: Models | None = None,
) -> Device:
    """A new device that has the kernel of every model."""
    return Device((models or Models()).kernel, precision=precision, budget=budget)
