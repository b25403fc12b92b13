#!/usr/bin/env bash
# Stands in for rustc, and adds coverage counters and run-time checks to our crates alone.
if [[ ${CARGO_PKG_NAME:-} == lakeload* ]]; then
  exec "$@" --cfg fuzzing -C opt-level=1 -C debug-assertions -C overflow-checks -C passes=sancov-module \
    -C llvm-args=-sanitizer-coverage-level=4 -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
    -C llvm-args=-sanitizer-coverage-pc-table -C llvm-args=-sanitizer-coverage-trace-compares
fi
exec "$@"
