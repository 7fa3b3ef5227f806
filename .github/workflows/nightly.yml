# Fuzzes on several machines, joins their results, and keeps the corpus for the next night.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  # What to fuzz. In another repository: --subject libbpf=. or bitfield --subject 'exec:python3 loader.py'
  SUBJECTS: ""
  # What builds an exec: subject, such as make
  BUILD: ""
  # A committed result, whose findings are accepted
  BASELINE: ""
  TIME: 60m
  # A Debian mirror, for the subjects that come from Debian
  UNDERSTUDY_MIRROR: ${{ vars.UNDERSTUDY_MIRROR }}

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/understudy
        with:
          repository: ${{ vars.UNDERSTUDY_REPOSITORY }}
      - uses: actions/cache/restore@v4
        with:
          path: understudy-corpus
          key: corpus-${{ github.run_id }}
          restore-keys: corpus-
      - name: Fuzz
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # Findings fail the report, which sees them all.
        run: |
          eval "set -- $SUBJECTS"
          bash -ec "$BUILD"
          understudy fuzz "$@" --time "$TIME" --shard "$SHARD/$SHARDS" --seed "$GITHUB_RUN_NUMBER" \
            --format json --output result.json || [[ -s result.json ]]
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: |
            result.json
            understudy-corpus

  report:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/understudy
        with:
          repository: ${{ vars.UNDERSTUDY_REPOSITORY }}
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - name: Merge the corpora
        run: |
          shopt -s globstar
          understudy corpus merge understudy-corpus shards/**/understudy-corpus
          eval "set -- $SUBJECTS"
          bash -ec "$BUILD"
          understudy corpus minimise "$@" || (($? == 3))
      - uses: actions/cache/save@v4
        with:
          path: understudy-corpus
          key: corpus-${{ github.run_id }}
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          shopt -s globstar
          set -- shards/**/result.json ${BASELINE:+--baseline "$BASELINE"}
          understudy report "$@" --format html --output report.html || (($? != 2))
          understudy report "$@" --format markdown >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            report.html
            understudy-findings
