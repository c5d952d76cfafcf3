# Each target sets up what it needs, inside this folder.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TOOLS := .tools

.PHONY: demo test test-real lint bench soak clean

demo: $(VENV)/.product
	@$(BIN)/marvin-watch demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 3

test-real: $(VENV)/.dev $(TOOLS)/servers $(TOOLS)/agents/.installed
	tests/real/isolated $(BIN)/pytest -q tests/real

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform darwin
	$(BIN)/mypy --platform win32

clean:
	rm -rf $(VENV) $(TOOLS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ $(VENV)/.product

$(TOOLS)/servers:
	micromamba create -q -y -p $(abspath $@) --override-channels -c conda-forge ntfy mailpit syncthing

# Install scripts start the agents, so they run apart: with no network and none of this environment.
$(TOOLS)/agents/.installed: tests/real/agents/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error
	tests/real/isolated env -i HOME="$(abspath $(@D))/home" PATH="$$PATH" \
		npm rebuild --prefix $(@D) --offline --loglevel error @anthropic-ai/claude-code opencode-ai
	@touch $@
