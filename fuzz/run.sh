#!/usr/bin/env bash
# Fuzzes one target with libFuzzer on stable Rust: fuzz/run.sh TARGET [SECONDS]
set -euo pipefail
cd "$(dirname "$0")"
target=${1:?name one of the targets in fuzz/targets}
seconds=${2:-180}

cp ../Cargo.lock .
RUSTC_WRAPPER=$PWD/instrument.sh cargo build --release --bin "$target"
mkdir -p "corpus/$target" artifacts
exec "target/release/$target" "corpus/$target" "seeds/$target" \
  -max_total_time="$seconds" -timeout=10 -max_len=2048 -artifact_prefix="artifacts/$target-"
