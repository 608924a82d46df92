#!/usr/bin/env bash
# The benchmark's Python, and the shell scripts.
set -euo pipefail

ruff check --no-cache --line-length 120 bench
mypy --strict --cache-dir target/mypy bench
shellcheck --severity warning .ci/run .ci/*/*.sh packaging/* demo tests/stored/make
