"""Moves a staged image to the revision of the protocol that `--revision` chose.

An op stages one fixed form of each family. For a run at another revision, each core is given that
revision's form instead, so that its rules, its operands and the saved image are that revision's.
"""

from dataclasses import replace
from typing import Any

from tilewire.errors import InputError
from tilewire.layout import Family
from tilewire.staging import Image, Program
from tilewire.staging.image import Enqueue
from tilewire_conformance.models.registry import Models


class NotInRevisionError(InputError):
    """An op's inputs or options ask for something that the chosen revision's kernel lacks."""


def move_to_revision(image: Image, models: Models) -> bool:
    """Load the chosen revision's families in an image, and say whether that changed any.

    Raises:
        NotInRevisionError: A staged block would not mean the same at that revision.
    """
    catalog = models.catalog
    if catalog.revision is None:
        return False
    newly_loaded: dict[Family[Any], None] = {}
    for core, program in image.programs.items():
        forms = {
            family: catalog[family.base_name] if catalog.knows(family.base_name) else family
            for family in program.builds
        }
        moved = replace(program, builds={forms[f]: build for f, build in program.builds.items()})
        sent = [step for step in image.steps if isinstance(step, Enqueue) and step.core == core]
        for number, step in enumerate(sent):
            if objection := _objection(step, program, moved):
                raise NotInRevisionError(
                    f"at revision {catalog.revision}, descriptor {number} of core {core} "
                    f"{objection}"
                )
        image.programs[core] = moved
        newly_loaded.update((form, None) for staged, form in forms.items() if form is not staged)
    for form in newly_loaded:
        if restage := models.executing(form.name).restage:
            restage(image, form)
    return bool(newly_loaded)


def _objection(step: Enqueue, program: Program, moved: Program) -> str:
    """Why the block that was staged for `program` cannot be sent to `moved`, if it cannot."""
    staged, chosen = (each.family_for(step.descriptor.opcode) for each in (program, moved))
    if staged is None or chosen is None or staged is chosen or not step.block:
        return ""
    if staged.size_bytes != chosen.size_bytes:
        return f"is staged as {staged.name}, whose size is not that of {chosen.name}"
    raw = step.block[: staged.size_bytes]
    meant, read = staged.decode(raw), chosen.decode(raw)
    already_broken = {p.name for p in program.problems(staged, meant, step.descriptor)}
    for problem in moved.problems(chosen, read, step.descriptor):
        if problem.name not in already_broken:
            return f"breaks {problem}"
    values = chosen.variant_of(read).values(read)
    for name, value in staged.variant_of(meant).values(meant).items():
        if values.get(name, 0) != value:
            return f"is staged as {staged.name}, and {chosen.name} does not keep {name} there"
    return ""
