PYTHON ?= python3
BIN := .venv/bin

.PHONY: browser demo test

demo: .venv/installed
	$(BIN)/lidar-audit demo

test: .venv/installed browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The report's tests drive Chromium. Where this cannot install it, they skip and say so.
browser:
	-command -v chromium || { [ "$$(id -u)" = 0 ] && apt-get -qq update && apt-get -qq install chromium; }

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
