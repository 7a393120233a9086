# Every target works on a fresh clone, given Python 3.11 or later, git and the package registries.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: test test-slow demo bench faults faults-night docs lint broker programs

test: MARKS = not slow
test-slow: MARKS = slow
test-slow: programs
test test-slow: broker
	$(BIN)/python -m tests.rigs.vendors.setup
	$(BIN)/python -m tests.dashboard.axe
	$(BIN)/pytest -n 4 --dist worksteal -m '$(MARKS)' $(PYTEST_ARGS)

demo bench: broker
	@$(BIN)/nightcrew $@

faults: broker
	@$(BIN)/python -m tests.faults $(FAULTS_ARGS)

faults-night: broker
	@$(BIN)/python -m tests.faults.night $(FAULTS_ARGS)

docs: $(INSTALLED)
	@$(BIN)/python -m tests.manual

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

broker: $(INSTALLED)
	@$(BIN)/python -m nightcrew._hub.binary >/dev/null

programs: $(INSTALLED)
	$(BIN)/python -m tests.rigs.programs
	$(BIN)/python -m tests.rigs.vendors.agents

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'nightcrew needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
