# Every target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
SECONDS ?= 60
BIN := $(VENV)/bin

.PHONY: conform test fuzz lint bench generated recorded bytecode clean

conform: $(VENV)/.runtime
	@$(BIN)/tilewire conform $(if $(HEADERS),--headers "$(HEADERS)")

test: $(VENV)/.dev bytecode
	$(if $(HEADERS),TILEWIRE_HEADERS="$(HEADERS)") $(BIN)/pytest -q -n auto --dist worksteal

# The property tests, over and over with fresh seeds, for SECONDS.
fuzz: $(VENV)/.dev
	$(if $(HEADERS),TILEWIRE_HEADERS="$(HEADERS)") $(BIN)/python -m tests.properties.fuzz $(SECONDS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev bytecode
	$(BIN)/python -m benchmarks $(ROWS) $(if $(HEADERS),--headers "$(HEADERS)")

# Renew the committed files that are derived from the schemas alone.
generated: $(VENV)/.dev
	$(BIN)/tilewire gen c -o headers/include
	$(BIN)/tilewire gen docs -o docs/foundry/families

# Renew those that also hold results of the real headers.
recorded: $(VENV)/.dev
	$(if $(HEADERS),,$(error these are recorded from the pinned headers: give HEADERS=dir))
	$(BIN)/python -m tilewire_headers.check.record "$(HEADERS)" headers/locks
	$(BIN)/tilewire vectors make -o conformance/vectors --headers "$(HEADERS)"

# As in an installed wheel. Tests and benchmarks start many commands, which may not write it.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q protocol headers conformance

clean:
	rm -rf $(VENV) .venvs dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev,rv32]"
	@touch $@ $(VENV)/.runtime
