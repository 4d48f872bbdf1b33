PYTHON ?= python3
BIN := .venv/bin
# The two workers share the cores, so their idle threads must sleep and not spin.
# Compiling takes much of the tests' time, so XLA is told to hurry. The other checks use its usual compiler.
HURRY := --xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1 --xla_cpu_use_fusion_emitters=false
PYTEST := XLA_FLAGS='$(HURRY)' OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n 2 --dist worksteal
WORKFLOWS := $(wildcard .github/workflows/*.yml examples/tinyvi/.github/workflows/*.yml)
OLD ?= HEAD~1
NEW ?= HEAD
ONLY ?= assertion output_check pareto_k verdicts svi engines overhead brackets gate versions timed_code backends advice scale

.PHONY: install report report-full test test-slow lint docs calibrate gate asv-quick wheel-check machine browser

install: .venv/installed

# The pins are those of asv.conf.json, the first version that it lists for each library, and constraints.txt.
.venv/installed: pyproject.toml asv.conf.json constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -c 'import json; [print(f"{name}=={pins[0]}") for name, pins in json.load(open("asv.conf.json"))["matrix"]["req"].items()]' > .venv/pins.txt
	cat constraints.txt >> .venv/pins.txt
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --constraint .venv/pins.txt --editable '.[peers,numba,arviz,pymc,stan,dask,dev]'
	touch $@

machine: install
	test -f ~/.asv-machine.json && grep -qF "\"$$(uname -n)\"" ~/.asv-machine.json || $(BIN)/asv machine --yes

report: machine
	bash benchmarks/report.sh default

# This adds the rival estimators, the posteriors, the peers, the costs and asv's own timer.
report-full: machine
	bash benchmarks/report.sh full

# The page tests use the Chromium on PATH, or else Playwright's own.
browser: install
	@command -v chromium chromium-browser google-chrome >/dev/null || test -n "$$CHROMIUM" \
	|| { test "$$(id -u)" = 0 && apt-get update -qq && apt-get install -y -qq chromium; } \
	|| $(BIN)/playwright install chromium

test: install browser
	$(PYTEST) -m 'not slow'

test-slow: install browser
	$(PYTEST) -m slow

# mypy and import-linter cannot follow setuptools' package-dir table, so they check a folder of links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/zizmor --offline --quiet --strict-collection --config .github/zizmor.yml action.yml $(WORKFLOWS)
	if command -v actionlint; then actionlint $(WORKFLOWS); else echo "actionlint is not installed, so it was not run."; fi
	mkdir -p .typecheck/gradnoise
	for package in datasets estimators reports; do ln -sfn ../../$$package .typecheck/gradnoise/$$package; done
	ln -sfn ../benchmarks .typecheck/benchmarks
	cd .typecheck && ../$(BIN)/mypy --config-file ../pyproject.toml -p gradnoise -p benchmarks
	$(BIN)/mypy action
	cd .typecheck && ../$(BIN)/lint-imports --no-cache --no-logo ../pyproject.toml

# The scripts behind the figures in the docs. In full they take hours; FLAGS=--tiny only shows that they run.
calibrate: install
	set -e; for name in $(ONLY); do echo "== $$name"; $(BIN)/python calibration/$$name.py $(FLAGS); done

docs: install
	$(BIN)/mkdocs build --strict

gate: install
	$(BIN)/gradnoise compare --measure $(OLD) $(NEW) $(FLAGS)

# Every benchmark once, on the working tree, with nothing saved.
asv-quick: machine
	GRADNOISE_QUICK=1 GRADNOISE_STUDY=full $(BIN)/asv run --quick --python=same --show-stderr --dry-run

wheel-check: install
	bash .ci/wheel
