PYTHON ?= python3
VENV ?= .venv
RUN = $(VENV)/bin/python -m
LOWEST = _build/lowest
READY = $(VENV)/.installed
ONE_THREAD = MPLBACKEND= OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
TESTERS = beautifulsoup4|mpmath|polars|pyarrow|pytest|pytest-xdist|pyyaml|statsmodels

.PHONY: book test lowest refresh pdf slides lab check bench pins clean

book: $(READY)
	$(RUN) tools.site

test: $(READY)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) compileall -q glmtext
	$(ONE_THREAD) $(RUN) pytest -q -n auto

# The library's tests, with the oldest dependencies that pyproject.toml allows.
lowest: $(READY)
	$(RUN) uv venv -q --clear $(LOWEST)
	$(RUN) uv pip compile -q pyproject.toml --resolution lowest-direct \
		--only-binary :all: --no-header --no-annotate > $(LOWEST)/pins.txt
	grep -E '^($(TESTERS))==' requirements.txt >> $(LOWEST)/pins.txt
	$(RUN) uv pip install -q --python $(LOWEST) -r $(LOWEST)/pins.txt
	$(ONE_THREAD) $(LOWEST)/bin/python -m pytest -q -n auto -o addopts= tests \
		--ignore-glob 'tests/test_book*' --ignore tests/test_packaging.py

refresh: $(READY)
	$(RUN) tools.chapter refresh

pdf: $(READY)
	$(RUN) tools.pdf

slides: $(READY)
	$(RUN) tools.site --stored

lab: $(READY)
	$(RUN) tools.lab

check: $(READY)
	$(ONE_THREAD) $(RUN) tools.check

bench: $(READY)
	$(RUN) pip install -q -c requirements.txt -e ".[bench]"
	$(RUN) benchmarks

pins: $(READY)
	$(RUN) uv pip compile -q pyproject.toml --extra dev --universal \
		--python-version 3.11 --no-header --no-annotate -o requirements.txt $(UPGRADE)

clean:
	rm -rf _build

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(RUN) pip install -q -r requirements.txt -e .
	touch $@
