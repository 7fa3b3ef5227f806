# Checks a BPF program against kernels, and fails on a finding. Add your own kernels after --target.
# Copy this file to .github/workflows/, and change the command.
name: bitfield check

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  bitfield-check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/understudy
        with:
          repository: ${{ vars.UNDERSTUDY_REPOSITORY }}
          run: |
            clang --target=bpf -g -O2 -c probe.bpf.c -o probe.bpf.o
            understudy bitfield check probe.bpf.o --subject libbpf@1.8 --target /sys/kernel/btf/vmlinux
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: understudy-findings
          path: understudy-findings
