# Every target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: conform test lint bench generated clean

conform: $(VENV)/.runtime
	@$(BIN)/tilewire conform $(if $(HEADERS),--headers "$(HEADERS)")

test: $(VENV)/.dev
	$(if $(HEADERS),TILEWIRE_HEADERS="$(HEADERS)") $(BIN)/pytest -q -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiled first, as an installed wheel is: some rows time a whole command.
bench: $(VENV)/.dev
	$(BIN)/python -m compileall -q protocol headers conformance
	$(BIN)/python -m benchmarks $(ROWS) $(if $(HEADERS),--headers "$(HEADERS)")

# Renew the committed files that are derived from the schemas and from the real headers.
generated: $(VENV)/.dev
	$(if $(HEADERS),,$(error the vectors are recorded from the pinned headers: give HEADERS=dir))
	$(BIN)/python -m tilewire_headers.check.record "$(HEADERS)" headers/locks
	$(BIN)/tilewire gen c -o headers/include
	$(BIN)/tilewire gen docs -o docs/families
	$(BIN)/tilewire vectors make -o conformance/vectors --headers "$(HEADERS)"

clean:
	rm -rf $(VENV) dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev,rv32]"
	@touch $@ $(VENV)/.runtime
