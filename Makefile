PYTHON ?= $(shell for name in python3 python3.15 python; do \
  $$name -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml package-lock.json hatch_build.py
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
CHECKED_JS = $(shell git ls-files --cached --others --exclude-standard '*.js' '*.ts' | grep -vxFf .unchecked-javascript)
export CWAC_OUTPUT_DIR ?= $(CURDIR)/output

.NOTPARALLEL:
.PHONY: reference dev scan bench act install test lint lint-js

install: .venv/browser

# With no URLS it scans the demo sites. ARGS adds options, such as ARGS="--max-pages 10".
scan: install
	@set -f; $(BIN)/cwac-mcp scan $(if $(value URLS),$$URLS,$(if $(findstring --sites-file,$(ARGS)),,--demo)) $(ARGS)

dev: .venv/dev install

# Debian and Ubuntu ship Python without what `venv` needs to install pip, so pip or uv may have to do that.
.venv/ready:
	@test -n "$(PYTHON)" || { echo "Python 3.15 or later is needed. Install it, or give PYTHON=/its/path." >&2; exit 2; }
	@$(PYTHON) -m venv .venv >/dev/null 2>&1 \
	  || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; } 2>/dev/null \
	  || uv venv --quiet --allow-existing --seed --python $(PYTHON) .venv 2>/dev/null \
	  || { echo "$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu: apt install python3-venv" >&2; exit 2; }
	@touch $@

.venv/installed: $(BUILD_INPUTS) | .venv/ready
	$(PIP_INSTALL) .
	@touch $@

.venv/dev: $(BUILD_INPUTS) | .venv/ready
	$(PIP_INSTALL) '.[dev]'
	@touch .venv/installed $@

.venv/browser: | .venv/installed
	$(BIN)/cwac-mcp doctor --install-browser
	@touch $@

# The tests start hundreds of Python processes, which would each compile the package if bytecode writing is off.
test: dev
	$(BIN)/python -m compileall -q cwac_mcp
	$(BIN)/pytest -q -n 4 --dist loadfile

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

lint-js: node_modules/.package-lock.json
	node_modules/.bin/biome check $(CHECKED_JS)
	node_modules/.bin/tsc --noEmit --allowJs --checkJs --strict --target esnext --lib esnext,dom $(CHECKED_JS)

lint: .venv/dev lint-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

act: install
	$(BIN)/python -m benchmarks.act $(ARGS)

bench: install
	cd benchmarks/speed && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	$(BIN)/python -m benchmarks.speed $(ARGS)

reference: install
	$(BIN)/python -m tests.support.reference
