#!/usr/bin/env bash
# Installs those of the Debian packages in the given lists that are missing.
set -euo pipefail
missing=()
# A line may end in an architecture, as in `gcc-multilib [amd64]`.
wanted=$(awk -v here="[$(dpkg --print-architecture)]" '/^[a-z]/ && (NF == 1 || $2 == here) { print $1 }' "$@" | sort -u)
for package in $wanted; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=600 \
    --no-install-recommends --no-remove "${missing[@]}" >/dev/null
fi
