name: Tests on macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-26
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.100"
      # The default directory is behind a symlink, and too long for tmux's socket path.
      TMPDIR: /private/tmp
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: brew install tmux
      - run: cargo test --locked --no-fail-fast
