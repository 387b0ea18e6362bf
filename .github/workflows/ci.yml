name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container:
      # The tests are written against the drivers of Debian 12. Each new Rust brings new lints, so it is pinned.
      image: rust:1.95-bookworm
      # The tests kill processes and look for leftovers, so orphans must be reaped. Those of sandboxes make namespaces.
      options: --init --privileged
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add rustfmt clippy
      - run: .ci/run

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    defaults:
      run:
        shell: msys2 {0}
    env:
      RUSTUP_TOOLCHAIN: 1.95-x86_64-pc-windows-gnu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: msys2/setup-msys2@v2
        with:
          msystem: MINGW64
          path-type: inherit
          install: make unzip mingw-w64-x86_64-gcc mingw-w64-x86_64-opencl-headers mingw-w64-i686-gcc
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: PATH=$PATH:/mingw32/bin scripts/test-windows.sh

  arm:
    runs-on: ubuntu-24.04-arm
    container:
      image: rust:1.95-bookworm
      options: --init --privileged
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test-arm.sh

  packages:
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      options: --init --privileged
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/test-packages.sh
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/package

  release:
    needs: [check, windows, arm, packages]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: packages
      # A tag that was made on the releases page has its release already.
      - run: gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
      - run: gh release upload "$GITHUB_REF_NAME" packages/* --clobber
