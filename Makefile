PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench generated demo test lint chaos

demo: .venv/.installed
	$(BIN)/baserate demo --out out/demo

test: .venv/.installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

chaos: .venv/.installed-dev
	$(BIN)/python -m tests.chaos.run --faults $(or $(FAULTS),100) --seed $(or $(SEED),0)

bench: .venv/.installed-dev
	@$(BIN)/python -m benchmarks $(CASE) $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

generated: .venv/.installed
	$(BIN)/baserate dashboards
	$(BIN)/python -m baserate.outputs.prometheus.reference > docs/prometheus.md

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
