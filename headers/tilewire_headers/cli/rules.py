"""What each kind of finding means and what to do about it, for SARIF's rule descriptions."""

_REVIEW = "If it is meant, update the other side and the schema or lock. Otherwise undo it."
_ACCEPT = "If that is meant, list it under `accept` in the settings, with the reason."
_NOTHING = "Nothing is needed, unless a lock must be renewed."
_BIND = "Bind it in the schema, or guard the header with `tilewire lock`."
_CONFIGURE = "Add a configuration or a --target under which the compiler reads it."

_RULES = {
    "assertion": ("A static assertion fails.", "Mend the declaration that it guards."),
    "assigned-twice": ("Two names that must differ have one number.", "Give one another number."),
    "cannot-check": (
        "The check could not be run.",
        "Mend the cause in the message, and run again.",
    ),
    "condition-unread": ("An #if tests a macro that no configuration defines.", _CONFIGURE),
    "empty": ("The header declares nothing to compare.", "Check the path and the -D options."),
    "flag-dropped": ("A flag of the compilation database was not used.", "Pass it with --cflag."),
    "function-crashes": ("The compiled function crashed.", "Run it on the input that is given."),
    "hazard": (
        "For some accepted input, a value wraps or loses bits.",
        "Reject that input, or widen the arithmetic.",
    ),
    "hashed-only": (
        "A function is beyond the prover, so its text is compared.",
        "Nothing is needed. Any edit to it will be reported.",
    ),
    "implicit-padding": (
        "The compiler leaves unnamed bytes in a struct.",
        "Declare them as a reserved member, or pack the struct.",
    ),
    "installed-copy": (
        "An include was read from the system, although the project has a different copy.",
        f"Pass the project's folder with -I, if the build does. {_ACCEPT}",
    ),
    "layout-varies": (
        "Two targets or configurations lay one struct out differently.",
        f"Use fixed-width members and explicit padding. {_ACCEPT}",
    ),
    "member-byte-order": ("A member's byte order is not its field's.", _REVIEW),
    "member-moved": ("A member is not at its field's offset.", _REVIEW),
    "member-type": ("A member has its field's bits, and another sign or type.", _REVIEW),
    "misread": ("The compiled C and our model of it disagree.", "Please report this header."),
    "missing-include": ("An include was not found.", "Pass its folder with -I."),
    "pragma-leak": (
        "A layout pragma is still in force when the header ends.",
        "End it, as with `#pragma pack(pop)`.",
    ),
    "precondition": (
        "A proof covers only the inputs that meet a condition.",
        "Make sure that callers meet it.",
    ),
    "revision-skew": ("The headers come from different revisions.", "Update them together."),
    "shadowed": ("A macro hides a declaration of the same name.", "Rename one of them."),
    "stale-acceptance": ("An `accept` entry matches no finding.", "Remove it from the settings."),
    "struct-size": ("A struct is not as large as the block that is bound to it.", _REVIEW),
    "target-unread": ("The header was not read for a target that matters.", _CONFIGURE),
    "timeout": ("The solver did not finish.", "Raise --timeout, or simplify the function."),
    "unbracketed": ("A macro has an operator outside brackets.", "Put brackets round its body."),
    "undefined-behaviour": (
        "For some input, a function does what C leaves undefined.",
        "Guard the operation against the input that is given.",
    ),
    "undefined-constant": (
        "A constant's value is undefined in C, as that of 1u << 32 is.",
        "Compute it in a wider type.",
    ),
    "unread-arm": ("No configuration reads some conditional code.", _CONFIGURE),
    "unread-arm-changed": ("Conditional code changed that no configuration reads.", _CONFIGURE),
    "unreadable": (
        "A header or a declaration could not be read.",
        "Give the compiler the includes and definitions that your build has.",
    ),
    "unsupported": ("A function uses C that the prover lacks.", "Simplify it, or lock the header."),
    "count-grew": ("A count grew because enumerators were appended.", _NOTHING),
    "depends-on-target": ("A type or a change may matter on an unread target.", _CONFIGURE),
    "depends-on-unread-arm": ("A change may matter in a build that was not read.", _CONFIGURE),
    "functions-absent": ("A header has none of its bound functions.", "Give the whole header."),
    "hazard-admitted": ("The encoder accepts an input that has a hazard.", "Add a rule for it."),
    "hazard-undecided": ("The search for a hazard did not finish.", "Raise --timeout."),
    "header-unknown": ("Nothing is known of a header, so it was not checked.", _BIND),
    "include-not-compared": (
        "A change in an included file may be missed.",
        "Use --base REF, or pass its folder with -I.",
    ),
    "pair-skipped": ("A name in a paired header was not compared.", "Pair it, or lock it."),
    "pair-undecided": ("Two paired names are not proved equal.", "Review them, and accept it."),
    "pair-unasked": ("Some names were not asked to be compared.", "Pair them if they matter."),
    "reserved-used": ("New members took the place of reserved space.", _NOTHING),
    "tag-dropped": ("A struct lost its tag and kept its layout.", _NOTHING),
    "union-arm-grew": ("An arm of a union grew within the union's size.", _NOTHING),
    "union-reordered": ("A union has another first member, which `{...}` initialises.", _REVIEW),
}
_BY_LAST_WORD = {
    "added": ("A {} was added.", _NOTHING),
    "changed": ("A {} changed.", _REVIEW),
    "differs": ("A {} differs from its counterpart.", _REVIEW),
    "missing": ("A {} that is expected is missing.", _REVIEW),
    "removed": ("A {} was removed.", _REVIEW),
    "renamed": ("A {} has another name and the same meaning.", "Update the code that uses it."),
    "resized": ("A {} has another size.", _REVIEW),
    "retyped": ("A {} has another type.", _REVIEW),
    "narrowed": ("A {} holds fewer bits than it did.", _REVIEW),
    "signature": ("A {} has other parameters than the schema expects.", _REVIEW),
    "unbound": ("A {} was not checked, since no schema has it.", _BIND),
    "unmatched": ("A {} is on one side only.", "Read both sides with the same options."),
    "unprovable": ("A {} cannot be proved.", "Guard it with `tilewire lock`."),
}


def describe_rule(rule: str) -> tuple[str, str]:
    """A sentence on what a rule's findings mean, and one on what to do."""
    if rule in _RULES:
        return _RULES[rule]
    subject, _, last = rule.rpartition("-")
    if subject and last in _BY_LAST_WORD:
        meaning, remedy = _BY_LAST_WORD[last]
        return meaning.format(subject.replace("-", " ")), remedy
    return f"{rule.replace('-', ' ').capitalize()}.", f"The message gives the cause. {_ACCEPT}"
