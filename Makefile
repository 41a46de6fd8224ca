PYTHON ?= python3
BIN := .venv/bin
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

# Stops with one line when a program is missing.
need = command -v $(1) >/dev/null || { echo "error: $(1) is not on PATH; install $(2)" >&2; exit 1; }

.PHONY: demo install check test test-keycloak pytest-broker pytest-system lint bench chaos fuzz fuzz-shapes wheel lock need-build need-kafka

demo: install
	$(BIN)/tidegate demo --records 500000

install: .venv/.installed
	PIP_QUIET=1 VIRTUAL_ENV="$(CURDIR)/.venv" $(BIN)/maturin develop --release

check: lint
	cargo test --release --locked --workspace
	$(BIN)/pytest --numprocesses 2 tests/unit

test: need-kafka check
	$(MAKE) --jobs 2 --keep-going --output-sync pytest-broker pytest-system

# Side by side, since both mostly wait for their brokers.
pytest-broker pytest-system: pytest-%:
	$(BIN)/pytest tests/$*

# The tests of signing in, with a real Keycloak in place of the mock provider.
test-keycloak: need-kafka install
	OIDC_PROVIDER=keycloak $(BIN)/pytest --timeout 900 tests/system/sign_in

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/stubtest tidegate._native
	$(BIN)/lint-imports
	cargo fmt --check
	PYO3_PYTHON="$(CURDIR)/$(BIN)/python" cargo clippy --release --locked --all-targets -- -D warnings

bench: need-kafka install .venv/.benchmark-installed
	$(BIN)/python -m bench $(BENCH_OPTIONS)

chaos: need-kafka install
	$(BIN)/python -m chaos $(CHAOS_OPTIONS)

# Needs cargo-fuzz. It starts from the workspace's versions. Put what it finds into rust/fuzz/seeds, which the tests read.
FUZZ_SECONDS ?= 300
fuzz:
	cp Cargo.lock rust/fuzz/
	mkdir -p rust/fuzz/corpus
	cargo fuzz run --fuzz-dir rust/fuzz --sanitizer none parsers rust/fuzz/corpus rust/fuzz/seeds \
		-- -max_total_time=$(FUZZ_SECONDS) -max_len=512 -timeout=5

# Compares the fast path with the reference, on made-up policies and records.
fuzz-shapes:
	FUZZ_SECONDS=$(FUZZ_SECONDS) cargo test --release --locked --workspace --test differential -- --ignored --nocapture

wheel: need-build
	PYTHON="$(PYTHON)" deploy/wheel/build.sh
	PYTHON="$(PYTHON)" deploy/wheel/check.sh dist/*.whl

# Needs uv.
lock:
	$(COMPILE) --all-extras --group testing pyproject.toml --output-file requirements.lock
	$(COMPILE) --constraints requirements.lock --group benchmark --output-file bench/requirements.lock
	$(COMPILE) --constraints requirements.lock --group release --output-file deploy/wheel/requirements.lock

.venv/.installed: requirements.lock | need-build
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	@touch $@

.venv/.benchmark-installed: bench/requirements.lock .venv/.installed
	$(BIN)/python -m pip install --quiet --requirement bench/requirements.lock
	@touch $@

need-build:
	@$(call need,$(PYTHON),Python 3.11 or later)
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("error: Python 3.11 or later is needed; name one with PYTHON=")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { echo "error: Python lacks its venv module; install python3-venv" >&2; exit 1; }
	@$(call need,cargo,Rust 1.95 or later from https://rustup.rs)
	@cargo --version | awk -F'[ .]' '$$2 == 1 && $$3 < 95 { print "error: Rust 1.95 or later is needed; run rustup update"; exit 1 }' >&2
	@$(call need,cc,a C compiler)

need-kafka:
	@$(call need,java,Java 17 or later to run Kafka)
	@$(call need,mvn,Maven to download Kafka)
