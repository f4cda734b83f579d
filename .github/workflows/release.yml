# Builds and tries every package. It publishes nothing: the files are left as the run's artifacts.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64 }
          - { runner: ubuntu-24.04-arm, target: aarch64 }
          - { runner: macos-15, target: aarch64 }
          - { runner: macos-15-intel, target: x86_64 }
          - { runner: windows-2025, target: x64 }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --locked --out dist
      - name: Test the wheel
        run: |
          python -m pip install "$(echo dist/*.whl)" pytest pytest-asyncio pytest-xdist scipy
          python -m pytest tests/test_search.py tests/test_compositions.py
      - name: Build the command and its completions
        run: |
          cargo install --locked --path crates/anear-cli --root command
          for shell in bash zsh fish powershell; do
            command/bin/anear completions "$shell" > "command/anear.$shell"
          done
          cp LICENSE-APACHE LICENSE-MIT command
          tar -czf "dist/anear-${{ matrix.runner }}.tar.gz" command
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  sources:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Check the oldest Rust
        run: |
          rustup toolchain install 1.94 --profile minimal
          cargo +1.94 check --locked --workspace
      - name: Package the crates
        run: |
          cargo package --locked --workspace --exclude anear-python --exclude anear-extend --exclude anear-fuzz
          cp target/package/*.crate dist
      - uses: actions/upload-artifact@v4
        with:
          name: sources
          path: dist
