#!/usr/bin/env bash
# Lints and type-checks the scripts and styles of the page and the flame graph, and their tests. --write formats them.
set -euo pipefail
cd "$(dirname "$0")/../../tests/html"

node_modules/.bin/biome check --error-on-warnings "$@" ../../crates/output/src/{html/script,html/style,flame} browser
node_modules/.bin/tsc
