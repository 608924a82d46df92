#!/usr/bin/env bash
# The linter, the type checker and the browser driver for the scripts of the page and the flame graph.
set -euo pipefail
cd "$(dirname "$0")/../../tests/html"

[[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --silent --no-audit --no-fund --ignore-scripts
