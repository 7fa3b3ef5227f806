# Runs the cargo-fuzz targets, whose compiler's instrumentation sees every branch of the models.
name: ClusterFuzzLite

on:
  schedule:
    - cron: "47 3 * * *"
  workflow_dispatch:

permissions: read-all

jobs:
  batch:
    runs-on: ubuntu-24.04
    steps:
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: rust
          sanitizer: address
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          github-token: ${{ github.token }}
          mode: batch
          fuzz-seconds: 3600
          language: rust
          sanitizer: address
