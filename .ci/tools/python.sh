#!/usr/bin/env bash
# A Python that can describe its code, which Debian 12's cannot. Without micromamba, its test is left out.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/skidless-ci
[[ -x $cache/bin/python3.13 ]] && exit
if command -v micromamba >/dev/null &&
  micromamba create --quiet --yes --prefix "$cache/python" --channel conda-forge python=3.13 >/dev/null; then
  mkdir -p "$cache/bin"
  ln -sf "$cache/python/bin/python3.13" "$cache/bin/"
fi
