PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Compiling modules as they are used is much faster than compiling all, if the result is kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest lint browser demo-data examples reference

demo: $(VENV)/core-installed
	$(BIN)/knowwhen demo

test:
	$(MAKE) --jobs 2 lint pytest

pytest: browser $(VENV)/llama-server $(VENV)/smollm2.gguf $(VENV)/spacy-parser
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

browser: $(VENV)/dev-installed
	sh scripts/install_browser.sh $(BIN)/playwright

# Two solved examples, of kinds that the demo never asks, make the model answer in a few words.
demo-data: $(VENV)/dev-installed
	$(INSTALL) --editable ".[demo-data]"
	$(BIN)/python scripts/demo_questions.py build/demo-questions.jsonl
	$(BIN)/knowwhen generate build/demo-questions.jsonl -o build/demo-answers.jsonl.gz \
		--model HuggingFaceTB/SmolLM2-360M-Instruct --template scripts/demo_prompt.txt --no-chat \
		--stop '\n' --max-tokens 14 --batch-size 48
	cp build/demo-answers.jsonl.gz src/knowwhen/demo/answers.jsonl.gz

examples: $(VENV)/dev-installed
	$(INSTALL) --editable ".[demo-data]"
	$(BIN)/python scripts/example_data.py examples

reference: $(VENV)/dev-installed
	$(BIN)/python scripts/write_reference.py docs/reference

$(VENV)/llama-server: | $(BIN)/python
	sh scripts/install_llama_server.sh $@

# One download after the other, since two would contend for conda's cache.
$(VENV)/spacy-parser: | $(VENV)/llama-server
	sh scripts/from_conda_forge.sh $(abspath $(VENV))/spacy --no-deps spacy-model-en_core_web_sm=3.8.0
	test ! -d $(VENV)/spacy || ln -sfn "$$(dirname "$$(find $(abspath $(VENV))/spacy -name config.cfg)")" $@

$(VENV)/smollm2.gguf: scripts/write_gguf.py | $(VENV)/dev-installed
	$(BIN)/python scripts/write_gguf.py $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,documents,parquet,ray,serve,tasks,train]"
	touch $@
