PYTHON ?= python3
BIN := .venv/bin
UV := .venv-uv/bin/uv
CORE_SAMPLE := $(addprefix tests/,stubble/test_config.py stubble/test_models.py stubble/test_offloading.py \
	offload/test_retrieval.py cli/test_store_commands.py cli/test_hook.py cli/test_demo.py \
	catalog/test_catalog.py)
EXTRAS_SAMPLE := $(addprefix tests/,offload/test_redis.py cli/test_replay.py integrations/test_examples.py \
	installing/test_files.py integrations/test_mcp.py proxy/test_model_calls.py savings/test_otel.py \
	hosts/test_litellm.py::test_the_example view/test_page.py::test_markup_stays_text_wherever_it_came_from)

# uv compiles nothing, so without cached bytecode each process would spend many seconds importing a framework.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-hosts test-local test-lowest test-tasks lint benchmark-tasks benchmark-tools

demo: .venv/installed
	$(BIN)/stubble demo

test: .venv/installed-dev
	$(BIN)/pytest -n auto

# LiteLLM's proxy server and the frameworks of the `hosts` group, in an environment of their own.
test-hosts: .venv-hosts/installed
	.venv-hosts/bin/pytest -n auto --dist loadfile tests/hosts

# The task benchmark, with a scripted model. Inspect has an environment of its own too.
test-tasks: .venv-tasks/installed
	.venv-tasks/bin/pytest tests/tasks

# A real llama.cpp server. It needs micromamba, and downloads a tokenizer from Hugging Face.
test-local: .venv-local/installed .venv-llama/bin/llama-server
	PATH="$(CURDIR)/.venv-local/bin:$(CURDIR)/.venv-llama/bin:$$PATH" pytest -s tests/local

# A sample of the tests, at the lowest versions that pyproject.toml allows. The core is tried without the extras too,
# because they need newer versions of some of its dependencies.
test-lowest: .venv-lowest-core/installed .venv-lowest-extras/installed
	.venv-lowest-core/bin/pytest -n auto $(CORE_SAMPLE)
	.venv-lowest-extras/bin/pytest -n auto $(EXTRAS_SAMPLE)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The task benchmark, with a real model: make benchmark-tasks ARGS="anthropic/claude-sonnet-5-6 --cap 100"
benchmark-tasks: .venv-tasks/installed
	.venv-tasks/bin/python -m benchmarks.tasks $(ARGS)

benchmark-tools: .venv/installed
	$(BIN)/pip install --quiet --group benchmark

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[all]" --group dev --group benchmark
	touch $@

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

.venv-hosts/installed: INSTALL := --editable ".[proxy]" --group hosts
.venv-local/installed: INSTALL := --editable ".[openai]" --group local
.venv-tasks/installed: INSTALL := --editable ".[openai]" --group tasks
.venv-lowest-core/installed: INSTALL := --editable . --group test --resolution lowest-direct
.venv-lowest-extras/installed: INSTALL := --editable ".[all]" --group dev --resolution lowest-direct

.venv-%/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python .venv-uv/bin/python $(@D)
	$(UV) pip install --quiet --system-certs --python $(@D) $(INSTALL)
	touch $@

.venv-llama/bin/llama-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-llama --channel conda-forge "llama.cpp=*=cpu*"
