# Checks a pull request against its base, and comments with what is new, fixed and unchanged.
name: pull request

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

env:
  # What to check. In another repository: --subject libbpf=. or bitfield --subject 'exec:python3 loader.py'
  SUBJECTS: ""
  # What builds an exec: subject, such as make
  BUILD: ""
  # A Debian mirror, for the subjects that come from Debian
  UNDERSTUDY_MIRROR: ${{ vars.UNDERSTUDY_MIRROR }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: ./.github/actions/understudy
        with:
          repository: ${{ vars.UNDERSTUDY_REPOSITORY }}
      - name: Check the base, and then the change
        run: |
          eval "set -- $SUBJECTS"
          change=$(git rev-parse HEAD) results=$RUNNER_TEMP/results
          git checkout --quiet HEAD^
          # A base that lacks the subject has no findings.
          mkdir "$results" && echo '{"format": 1, "runs": []}' >"$results/base.json"
          if bash -ec "$BUILD"; then
            understudy check "$@" --format json --output "$results/base.json" --save "$RUNNER_TEMP/old" || true
          fi
          git checkout --quiet --force "$change"
          bash -ec "$BUILD"
          understudy check "$@" --format json --output "$results/change.json" --baseline "$results/base.json"
      - name: Write the reports
        if: ${{ !cancelled() }}
        run: |
          results=$RUNNER_TEMP/results
          for report in markdown:comment.md html:report.html junit:junit.xml sarif:report.sarif; do
            understudy report "$results/change.json" --baseline "$results/base.json" \
              --format "${report%:*}" --output "$results/${report#*:}" || (($? != 2))
          done
          cat "$results/comment.md" >>"$GITHUB_STEP_SUMMARY"
      - name: Comment
        # A fork's token cannot write, and its author has the job's summary.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/results/comment.md" --edit-last --create-if-none
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: understudy
          path: ${{ runner.temp }}/results
