# A tag such as v0.1.0 tests that commit, and publishes an archive for each architecture.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag names the crate's version
        run: test "v$(cargo pkgid | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - run: .ci/run

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: .ci/archive dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.tar.gz

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
        working-directory: dist
      - run: awk '/^## / { section++; next } section == 1' CHANGELOG.md >notes.md
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}
