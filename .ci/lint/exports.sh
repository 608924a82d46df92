#!/usr/bin/env bash
# The fleet script, and the tests' way into DuckDB.
set -euo pipefail

ruff check --no-cache --line-length 120 scripts/fleet.py tests/exports
mypy --strict --cache-dir target/mypy scripts/fleet.py tests/exports
