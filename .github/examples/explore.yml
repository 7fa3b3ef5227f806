# Runs a program with each fault and race, and fails on a finding. For a GPU loader, write `gds explore`.
# Copy this file to .github/workflows/, and change the command.
name: explore

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  explore:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/understudy
        with:
          repository: ${{ vars.UNDERSTUDY_REPOSITORY }}
          run: |
            understudy cgroup explore --faults kernel -- python3 runtime.py
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: understudy-findings
          path: understudy-findings
