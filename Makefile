# Each target sets up what it needs, inside this folder.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TOOLS := .tools
NEWEST := 3.15
# More workers than two cores, since many tests mostly wait.
WORKERS ?= 4
PYTEST := $(BIN)/pytest -q -n $(WORKERS) --dist worksteal
# The real tests that need no agent CLI. They wait more than they compute.
WITH_SERVERS := $(patsubst %,tests/real/test_%.py,\
	splits fleet stores user_manager buttons alerts hosted limits web systemd ignore_files)

.PHONY: demo docs/demo.svg test test-real test-agents test-servers test-windows test-install test-newest generated lint bench nights days soak clean

demo: $(VENV)/.product
	@$(BIN)/marvin-watch demo

test: $(VENV)/.dev
	$(PYTEST) $(TESTS)

test-real: test-servers test-agents

test-servers: $(VENV)/.dev $(TOOLS)/servers/bin/etcd
	tests/real/isolated $(PYTEST) $(WITH_SERVERS)

test-agents: $(VENV)/.dev $(TOOLS)/agents/.installed
	tests/real/isolated $(PYTEST) tests/real $(WITH_SERVERS:%=--ignore=%)

test-windows: $(VENV)/.dev
	$(BIN)/python -m tests.windows

test-install: $(VENV)/.dev
	$(BIN)/pytest -q tests/install

test-newest: $(TOOLS)/python-$(NEWEST)
	$(MAKE) test PYTHON=$</bin/python VENV=.venv-$(NEWEST)

bench: $(VENV)/.dev $(TOOLS)/baselines $(TOOLS)/servers/bin/etcd
	$(BIN)/python -m tests.bench $(PARTS)

nights: $(VENV)/.dev $(TOOLS)/agents/.installed
	tests/real/isolated $(BIN)/python -m tests.nights $(NIGHTS)

days: $(VENV)/.dev $(TOOLS)/agents/.installed
	tests/real/isolated $(BIN)/python -m tests.days $(DAYS)

soak: $(VENV)/.dev
	$(BIN)/python -m tests.soak.simulate
	$(BIN)/python -m tests.soak.simulate --arbiter --days 100
	$(BIN)/pytest -q -n 3 tests/soak

# What is made from the code. Tests fail when one of these is out of date.
generated: $(VENV)/.dev
	$(BIN)/python -m tests.support.generated
	$(BIN)/python -m marvin_watch.setup.samples deploy

docs/demo.svg: $(VENV)/.product
	$(BIN)/python -m tests.support.demo_picture $@

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform darwin
	$(BIN)/mypy --platform win32

clean:
	rm -rf $(VENV) .venv-$(NEWEST) $(TOOLS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ $(VENV)/.product

$(TOOLS)/servers/bin/etcd:
	micromamba create -q -y -p $(abspath $(TOOLS)/servers) --override-channels -c conda-forge etcd ntfy mailpit syncthing

$(TOOLS)/python-%:
	micromamba create -q -y -p $(abspath $@) --override-channels -c conda-forge python=$*

# Debian's own builds, unpacked and not installed: that would start them as services.
$(TOOLS)/baselines:
	mkdir -p $@.new && cd $@.new && apt-get download monit supervisor python3-pkg-resources
	for package in $@.new/*.deb; do dpkg -x $$package $@.new; done && mv $@.new $@

# Install scripts start the agents, so they run apart: with no network and none of this environment.
$(TOOLS)/agents/.installed: tests/real/agents/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error
	tests/real/isolated env -i HOME="$(abspath $(@D))/home" PATH="$$PATH" \
		npm rebuild --prefix $(@D) --offline --loglevel error @anthropic-ai/claude-code opencode-ai
	@touch $@
