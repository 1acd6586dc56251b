# Each target builds the environment that it needs, so Python 3.11+ and make are enough.
PYTHON ?= python3
EXTRAS ?= postgresql,mysql,excel,server,delta,iceberg
BIN := .venv/bin

.PHONY: demo test lint test-lowest bench calibrate drills

demo: .venv/demo.done
	@$(BIN)/rocmonitor demo
	@echo; echo "To have the rocmonitor command in this shell: . $(CURDIR)/$(BIN)/activate"

test: .venv/test-$(EXTRAS).done
	$(BIN)/pytest --numprocesses auto --dist loadgroup

lint: .venv/test-all.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The oldest version of each dependency that pyproject.toml allows.
test-lowest: .venv-lowest/pip.done
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --compile-bytecode --resolution lowest-direct \
		--editable . --requirements pyproject.toml --all-extras --group test
	.venv-lowest/bin/pytest --numprocesses auto --dist loadgroup

bench: .venv-bench/peers.done .venv-nannyml/peer.done .venv-evidently/peer.done
	.venv-bench/bin/python benchmarks/run.py $(ONLY)

calibrate: .venv-bench/peers.done
	.venv-bench/bin/python benchmarks/streams.py
	.venv-bench/bin/python benchmarks/calibration.py
	.venv-bench/bin/python benchmarks/young_labels.py
	.venv-bench/bin/python benchmarks/flag_rate.py
	.venv-bench/bin/python benchmarks/versions.py
	.venv-bench/bin/python benchmarks/outcomes.py

drills: .venv-bench/peers.done .venv-nannyml/peer.done
	.venv-bench/bin/python benchmarks/causes.py

.PRECIOUS: %/pip.done
%/pip.done:
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --upgrade "pip>=25.1"
	@touch $@

.venv/demo.done: .venv/pip.done pyproject.toml
	$(BIN)/pip install --quiet --editable ".[server]"
	@touch $@

.venv/test-%.done: .venv/pip.done pyproject.toml
	$(BIN)/pip install --quiet --editable ".[$*]" --group test --group lint
	@touch $@

# Peers live in environments of their own, never among our dependencies.
.venv-bench/peers.done: .venv-bench/pip.done pyproject.toml benchmarks/peers/requirements.txt
	.venv-bench/bin/pip install --quiet --editable ".[all]" --group test --requirement benchmarks/peers/requirements.txt
	.venv-bench/bin/python -m compileall -q rocmonitor
	@touch $@

.venv-%/peer.done: .venv-%/pip.done benchmarks/peers/requirements-%.txt
	.venv-$*/bin/pip install --quiet --requirement benchmarks/peers/requirements-$*.txt
	@touch $@
