#!/usr/bin/env bash
# Runs the tests that need a server or another program's reader. It installs the tools that are
# missing, and the tests start what they need on loopback. Arguments go to pytest.
#
# LAKELOAD_BIN names the binary to test; by default the debug binary is built.
set -euo pipefail
cd "$(dirname "$0")/.."
LAKELOAD_TOOLS=$(scripts/tools.sh)
export LAKELOAD_TOOLS PATH=$LAKELOAD_TOOLS/venv/bin:$PATH
[ -n "${LAKELOAD_BIN:-}" ] || cargo build --quiet --workspace --locked
exec python -m pytest -c tests/services/pytest.ini -o "testpaths=$PWD/tests/services" --rootdir . "$@"
