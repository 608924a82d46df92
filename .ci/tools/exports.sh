#!/usr/bin/env bash
# The real programs that read the exports: two SQL engines, and the Firefox Profiler's own client.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/skidless-ci

"$cache/venv/bin/pip" install --quiet --no-compile --disable-pip-version-check duckdb==2.0.1 pyspark==4.3.0
[[ -x $cache/bin/profiler-cli ]] ||
  npm install --global --prefix "$cache" --silent --ignore-scripts @firefox-devtools/profiler-cli@0.10.0
