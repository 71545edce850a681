PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin
# --inexact keeps what another target, or the developer, has installed.
SYNC := $(UV) sync --quiet --locked --inexact --python .uv/bin/python

.PHONY: demo test test-slow lint fuzz spark bench-env torch lach sf2el

demo: $(UV)
	$(SYNC) --no-default-groups --extra demo
	$(BIN)/belated demo

test: $(UV)
	$(SYNC)
	$(BIN)/pytest -m "not slow" -n 2 --dist loadfile

test-slow: $(UV)
	$(SYNC)
	$(BIN)/pytest -m slow

lint: $(UV)
	$(SYNC) --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make fuzz SECONDS=600 TARGETS="arff events"
fuzz: $(UV)
	$(SYNC) --group fuzz
	$(BIN)/python -m fuzz $(or $(SECONDS),60) $(TARGETS)

# Needs Java 17 or later.
spark: $(UV)
	UV_PROJECT_ENVIRONMENT=.venv-spark $(SYNC) --no-default-groups --group test-spark
	.venv-spark/bin/pytest tests/spark

bench-env: $(UV)
	$(SYNC) --group bench

# With pip, which can be pointed at a CPU build: the locked one brings gigabytes of CUDA.
torch: $(UV)
	$(SYNC)
	.uv/bin/pip --python $(BIN)/python install --quiet torch==2.13.0

# The LACH paper's experiments: make lach DATA=folder, or without DATA a quick check.
lach: torch
	$(SYNC) --group papers
	$(BIN)/python -m benchmarks.lach $(or $(DATA),--quick)

# The SF2EL poster's experiments, likewise.
sf2el: $(UV)
	$(SYNC) --group papers
	$(BIN)/python -m benchmarks.sf2el $(or $(DATA),--quick)

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet "uv>=0.9,<0.14"
