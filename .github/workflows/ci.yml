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
      - run: rustup component add rustfmt clippy
      - run: .ci/run
