- id: tilewire-check
  name: tilewire check
  description: Prove the headers named in the settings against their schemas and locks.
  entry: tilewire check
  language: python
  # An edit to an include, a lock or a schema can break a header that did not change, and
  # pre-commit matches no pattern against a deleted file. So the hook runs on every commit.
  always_run: true
  pass_filenames: false
