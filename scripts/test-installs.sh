#!/usr/bin/env bash
# Installs the committed HEAD in each way that a user can, outside the checkout, and runs a load with
# each. It compiles the project four times, so it is run before a release and not in CI.
#
# Usage: scripts/test-installs.sh [cargo-git] [cargo-crates] [pip-wheel] [pip-git]   (default: all)
# Builds use the debug profile, and share CARGO_TARGET_DIR (default: target/installs).
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$("$checkout/scripts/tools.sh" python)/venv/bin/python
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target/installs} CARGO_INCREMENTAL=0
export CARGO_PROFILE_DEV_DEBUG=false MATURIN_PEP517_ARGS="--profile dev"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$checkout" "$work/clone"

cargo-git() {
  cargo install --quiet --debug --locked --root . --git "file://$work/clone" lakeload-cli
}

cargo-crates() {
  cargo package --quiet --no-verify --manifest-path "$work/clone/Cargo.toml" --target-dir packaged \
    --package lakeload --package lakeload-cli
  for crate in packaged/package/*.crate; do tar -xzmf "$crate"; done
  # The library is not in a registry yet, so the command is pointed at its unpacked crate.
  cargo install --quiet --debug --root . --path lakeload-cli-* \
    --config "patch.crates-io.lakeload.path='$(echo "$PWD"/lakeload-[0-9]*)'"
}

pip-wheel() {
  "$python" -m venv .
  # By way of the source distribution, which proves that it is whole.
  (cd "$work/clone" && "$python" -m maturin sdist --out "$OLDPWD/dist")
  # With the archive's old times, cargo would take an earlier build for this one.
  tar -xzmf dist/*.tar.gz
  bin/pip wheel --quiet --wheel-dir dist ./lakeload-*
  bin/pip install --quiet --no-index dist/*.whl
}

pip-git() {
  "$python" -m venv .
  bin/pip install --quiet "git+file://$work/clone"
}

[ $# -gt 0 ] || set -- cargo-git cargo-crates pip-wheel pip-git
for way in "$@"; do
  echo "== [${SECONDS}s] $way"
  mkdir "$work/$way"
  cd "$work/$way"
  case $way in
    cargo-git | cargo-crates | pip-wheel | pip-git) "$way" ;;
    *)
      echo "usage: $0 [cargo-git] [cargo-crates] [pip-wheel] [pip-git]" >&2
      exit 2
      ;;
  esac
  bin/lakeload load "$work/clone/examples/orders.csv"
  [ "$(bin/lakeload read orders --count)" = 6 ]
  if [[ $way == pip-* ]]; then
    bin/python -c 'import lakeload; assert lakeload.load([{"id": 1}], "ids").rows == 1'
  fi
done
echo "== [${SECONDS}s] passed"
