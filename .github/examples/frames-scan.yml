# Checks the unwind tables of what you ship, and fails on a finding.
# Copy this file to .github/workflows/, and change the command.
name: frames scan

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  frames-scan:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/understudy
        with:
          repository: ${{ vars.UNDERSTUDY_REPOSITORY }}
          run: |
            cc -g -c sum.S
            understudy frames scan sum.o
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: understudy-findings
          path: understudy-findings
