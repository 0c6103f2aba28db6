"""Find models by family or by op: a protocol's, an installed package's, or a schema file's."""

from collections.abc import Iterator
from pkgutil import resolve_name

from tilewire.catalog import Catalog
from tilewire.errors import unknown_name
from tilewire.family_names import FamilyName
from tilewire.protocol import installed_protocols
from tilewire.registry import Registry
from tilewire_conformance.device import Budget, Device, Kernel, NotModelledError
from tilewire_conformance.models.model import Model, Op, OpSet
from tilewire_conformance.models.verdicts import judge_descriptor
from tilewire_conformance.precision import Precision


class Models(Registry[Model]):
    """The models that commands know, by their families' names.

    Args:
        catalog: Each `Model` in one of its schema files is added, and replaces any other.
    """

    def __init__(self, catalog: Catalog | None = None):
        self.catalog = catalog or Catalog()
        values = [value for module in self.catalog.modules for value in vars(module).values()]
        own = {value.name: value for value in values if isinstance(value, Model)}
        listed = [item for p in installed_protocols() for item in p.models.items()]
        self._workloads = {n: t for p in installed_protocols() for n, t in p.workloads.items()}
        super().__init__(Model, "tilewire.models", listed, own)

    def workload_names(self) -> list[str]:
        """The names of all models, and then of the workloads that span several families."""
        return list(dict.fromkeys([*self.names(), *self._workloads]))

    def workload(self, name: str) -> OpSet:
        """A family's model, or a workload that spans several families."""
        if name in self._workloads and not self.knows(name):
            workload: OpSet = resolve_name(self._workloads[name])
            return workload
        return self[name]

    def ops(self) -> list[Op]:
        """The ops of every model and workload."""
        return [op for name in self.workload_names() for op in self.workload(name).ops]

    def op(self, name: str) -> Op:
        """The op of this name. If the name starts with its family's, no other model is imported."""
        for family in self._likeliest_first(name):
            for op in self.workload(family).ops:
                if op.name == name:
                    return op
        raise unknown_name("op", name, [op.name for op in self.ops()])

    def kernel(self, family: str) -> Kernel:
        """A family's kernel."""
        return self.executing(family).kernel

    def executing(self, family: str) -> Model:
        """The model that executes a family. `gdn@c12c377` falls back on the model of `gdn`."""
        for name in (family, FamilyName.parse(family).base):
            if self.knows(name):
                return self[name]
        raise NotModelledError(f"the family {family} has no Model, and so no kernel")

    def _likeliest_first(self, op: str) -> Iterator[str]:
        """The workloads in which to look for an op, ordered so that few have to be imported."""
        yield from self.own
        yield from (name for name in self.names() if f"{op}-".startswith(f"{name}-"))
        yield from sorted(self.workload_names(), key=lambda name: not op.startswith(name))


def open_device(
    *,
    precision: Precision | str = Precision.FP32,
    budget: Budget | None = None,
    models: Models | None = None,
    oracles: bool = False,
    seed: int | None = None,
) -> Device:
    """A new device that has the kernel of every model.

    With `oracles`, each descriptor is judged as it runs. A `seed` opens it for a host that polls.
    """
    known = models or Models()
    device = Device(known.kernel, precision=precision, budget=budget, seed=seed)
    if oracles:
        device.judge = lambda trace, program, before: judge_descriptor(
            device, known.executing(trace.name), trace, program, before
        )
    return device
