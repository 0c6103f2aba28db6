- id: tilewire-check
  name: tilewire check
  description: Prove the C headers named in the settings against their schemas and locks.
  entry: tilewire check
  language: python
  # An edit to an include, a lock, a schema or the settings can break a header that did not change.
  files: \.(h|c|lock|py|toml)$
  pass_filenames: false
