name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "20"
      - name: Supply micromamba, with which .ci/run installs Neovim, code-server and Python 3.13
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - run: echo "$RUNNER_TEMP/micromamba" >> "$GITHUB_PATH"
      - name: Keep the packages and the test models
        uses: actions/cache@v4
        with:
          path: |
            ~/.npm
            ~/.cache/uv
            ~/.cache/kedi-kernel-tests
          key: ${{ runner.os }}-${{ hashFiles('pyproject.toml', 'requirements.lock') }}
          restore-keys: ${{ runner.os }}-
      - run: .ci/run
