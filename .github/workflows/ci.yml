name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: '17 3 * * 1'

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The release whose clang-format and clang-tidy the sources are checked with.
    container:
      image: debian:12
      options: --init
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - if: github.event_name != 'schedule'
        run: .ci/run
      - if: github.event_name == 'schedule'
        run: make test-all
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: build/results
