#!/bin/bash -eu
cargo fuzz build -O --fuzz-dir harness/fuzz
for source in harness/fuzz/fuzz_targets/*.rs; do
    cp "target/x86_64-unknown-linux-gnu/release/$(basename "$source" .rs)" "$OUT/"
done
