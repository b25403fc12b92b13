#!/usr/bin/env bash
# Checks the Python package: lints it, builds a debug wheel, installs that into a new environment
# and runs tests/python there. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
LAKELOAD_TOOLS=$(scripts/tools.sh)
export LAKELOAD_TOOLS
tools=$LAKELOAD_TOOLS/venv/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo fmt --package lakeload-python --check
PYO3_PYTHON=$tools/python cargo clippy --package lakeload-python --features python --locked -- -D warnings
"$tools/mypy"

"$tools/maturin" build --quiet --profile dev --interpreter "$tools/python" --out "$work"
"$tools/python" -m venv --without-pip "$work/venv"
python=$work/venv/bin/python
"$tools/uv" pip install --quiet --no-index --python "$python" "$work"/*.whl

# The package has to work before anything else is installed.
(cd "$work" && "$python" -c 'import lakeload; assert lakeload.load([{"id": 1}], "alone").rows == 1')

# pytest, the data frame libraries and Spark come from the tools' environment.
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
"$tools/python" -c "$packages" >"$("$python" -c "$packages")/tools.pth"
(cd "$work" && "$python" -m mypy.stubtest --ignore-missing-stub lakeload._native)
LAKELOAD_BIN=$work/venv/bin/lakeload "$python" -m pytest -c tests/python/pytest.ini --rootdir . \
  -o "testpaths=$PWD/tests/python" "$@"
