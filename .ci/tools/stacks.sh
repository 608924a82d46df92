#!/usr/bin/env bash
# The real programs that the tests run with skidless in the place of perf.
set -euo pipefail

command -v inferno-collapse-perf >/dev/null || cargo install --quiet --debug --locked inferno@0.12.8
# Its lock file also pins crates that only Windows needs, which a registry mirror may lack.
command -v cargo-flamegraph >/dev/null ||
  cargo install --quiet --debug --locked flamegraph@0.6.15 ||
  cargo install --quiet --debug flamegraph@0.6.15
