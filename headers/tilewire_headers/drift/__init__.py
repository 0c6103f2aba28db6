"""Finds drift in any C header, with no schema. This is the code behind `diff` and `lock`.

- `version` reads a header into a `snapshot` (what the compiler says of each name) for each
  configuration, and one `outline` (its text under every `#if` arm). `lock_file` stores both.
- `compare` is the entry point. `snapshot_changes` compares the snapshots, and `accounting` then
  calls undecided each difference in the text that the snapshots do not explain.
- `equivalence` proves two functions or macros equal, with the `proof` package.
- `trees` and `base_revision` compare folders and git revisions, and `pairs` compares a host
  header with a device header.
"""

LOCK_SUFFIX = ".lock"
