#!/usr/bin/env bash
# The real programs that the tests run with skidless in the place of perf.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/skidless-ci
[[ -x $cache/bin/cargo-flamegraph ]] && exit

# `cargo install` needs either the exact versions of a lock file, which a registry mirror may lack,
# or the newest, which may need a newer Rust. As dependencies, they get versions that suit both.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cat >"$work/Cargo.toml" <<END
[package]
name = "tools"
edition = "2024"
[lib]
path = "none.rs"
[dependencies]
flamegraph = "=0.6.15"
inferno = "=0.12.8"
[profile.dev]
debug = false
END
programs=(inferno-collapse-perf inferno-flamegraph flamegraph cargo-flamegraph)
cargo build --quiet --manifest-path "$work/Cargo.toml" --target-dir "$work" -p inferno -p flamegraph \
  "${programs[@]/#/--bin=}"
install -Dt "$cache/bin" "${programs[@]/#/$work/debug/}"
