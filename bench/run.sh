#!/usr/bin/env bash
# The benchmark: installs the peers, builds lakeload, makes the data and measures. See --help.
#
# LAKELOAD_BIN names the binary to measure; by default the release binary is built.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
tools=$("$root/scripts/tools.sh" python)
if [ -z "${LAKELOAD_BIN:-}" ]; then
  cargo build --release --locked --manifest-path "$root/Cargo.toml" --package lakeload-cli
  export LAKELOAD_BIN=${CARGO_TARGET_DIR:-$root/target}/release/lakeload
fi
exec "$tools/venv/bin/python" "$root/bench/main.py" "$@"
