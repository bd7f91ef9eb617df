# Entry points only: CMake does the building. Each sets up what it needs in .venv, without root.
BUILD ?= build

.PHONY: all demo test lint

all:
	@scripts/build "$(BUILD)"

demo: all
	@scripts/demo "$(BUILD)"

test:
	@scripts/test "$(BUILD)"

lint:
	@scripts/lint
