PYTHON ?= python3
BIN := .venv/bin
LOWEST := .cache/lowest
# Between them, these use every dependency.
QUICK_TESTS := $(addprefix tests/,client config counts events join onboarding produce quality replay webhooks \
	advice/test_commands.py engine/test_python_api.py outputs/test_prometheus.py serve/test_api.py \
	serve/test_guard.py shift/test_rules.py test_leaks.py)

.PHONY: bench generated demo stack test test-lowest test-installed lint chaos

demo: .venv/.installed
	$(BIN)/baserate demo --out out/demo

stack: .env
	docker compose up --build --detach
	@echo "Grafana is at http://localhost:3000; sign in as admin, with GRAFANA_PASSWORD from .env"

test: .venv/.installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# At the oldest versions that pyproject.toml allows. The test tools stay current.
test-lowest: .venv/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[delta,flights]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) duckdb hypothesis lz4 playwright polars \
		pytest pytest-timeout pytest-xdist zstandard
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/numba OPENBLAS_NUM_THREADS=1 \
		$(LOWEST)/bin/pytest --numprocesses 2 --dist loadfile $(QUICK_TESTS)

# Both packages, from wheels and from a git URL, away from the checkout.
test-installed: .venv/.installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/installed/run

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

.env:
	umask 077 && for name in BASERATE_TOKEN BASERATE_READ_TOKEN GRAFANA_PASSWORD; do \
		echo "$$name=$$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"; done > $@

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]' --editable client
	touch $@
