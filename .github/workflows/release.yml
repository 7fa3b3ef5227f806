# Builds and tests the tarballs and the wheels of a tag such as v0.2.0, and publishes them as its release.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # The tests' root file systems come from the mirror that this image uses.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Build and test
        run: |
          git config --global --add safe.directory "$PWD"
          test "v$(cargo pkgid understudy | sed 's/.*[@#]//')" = "$GITHUB_REF_NAME"
          ./dev dist
          ./dev test-dist
      - name: Point the examples at this release
        run: |
          for example in .github/examples/*.yml; do
            sed -e "s|uses: ./.github/actions/understudy|uses: $GITHUB_REPOSITORY/.github/actions/understudy@$GITHUB_REF_NAME|" \
              -e '/UNDERSTUDY_REPOSITORY/d' "$example" >"target/dist/$(basename "$example")"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
