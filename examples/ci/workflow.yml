# Copy to .github/workflows/headers.yml. The variable TILEWIRE is what pip should install:
# a wheel, or git+URL@REVISION.
name: headers
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$TILEWIRE"
        env:
          TILEWIRE: ${{ vars.TILEWIRE }}
      - run: tilewire check --format github
