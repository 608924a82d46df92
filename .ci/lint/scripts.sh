#!/usr/bin/env bash
# The benchmark's Python, and the shell scripts.
set -euo pipefail

ruff check --no-cache --line-length 120 bench tests/arm64
mypy --strict --cache-dir target/mypy bench
mypy --strict --cache-dir target/mypy tests/arm64
shellcheck --severity warning .ci/run .ci/arm64 .ci/*.sh .ci/*/*.sh tests/arm64/init packaging/* demo tests/stored/make
