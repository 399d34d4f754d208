# The matrix itself is in nightly.toml. See docs/nightly.md.
name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Each night adds to the history that the last one left.
concurrency: nightly

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    outputs:
      night: ${{ steps.list.outputs.night }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - id: list
        run: |
          night=$(gpuconform nightly --list)
          echo "night=$night" >> "$GITHUB_OUTPUT"

  cell:
    name: ${{ matrix.name }}${{ matrix.platform != 'linux' && ' (untried)' || '' }}
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.night).cells }}
    runs-on: ${{ matrix.platform == 'linux' && 'ubuntu' || matrix.platform }}-latest
    continue-on-error: ${{ matrix.optional }}
    timeout-minutes: 200
    env:
      CELL: ${{ matrix.name }}
      RUN_ID: ${{ fromJSON(needs.plan.outputs.night).run_id }}
      SEED: ${{ fromJSON(needs.plan.outputs.night).seed }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      # It ends before the job's own limit, so that the trials that did finish are uploaded.
      - timeout-minutes: 180
        run: gpuconform nightly --cell "$CELL" --run-id "$RUN_ID" --seed "$SEED" --store cell/store --reports cell
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: cell-${{ matrix.name }}
          path: cell
          overwrite: true
          retention-days: 14

  join:
    needs: [plan, cell]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      RUN_ID: ${{ fromJSON(needs.plan.outputs.night).run_id }}
      SEED: ${{ fromJSON(needs.plan.outputs.night).seed }}
      IN_CACHE: ${{ secrets.GPUCONFORM_STORE == '' }}
      CACHE_KEY: history-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - if: env.IN_CACHE == 'true'
        uses: actions/cache/restore@v5
        with:
          path: conformance-store
          key: ${{ env.CACHE_KEY }}
          restore-keys: history-
      # What does not arrive is reported as lost.
      - continue-on-error: true
        uses: actions/download-artifact@v7
        with:
          pattern: cell-*
          path: cells
      - id: join
        env:
          STORE: ${{ secrets.GPUCONFORM_STORE || 'conformance-store' }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          AWS_EC2_METADATA_DISABLED: "true"
        run: gpuconform nightly --join --gather cells --run-id "$RUN_ID" --seed "$SEED" --store "$STORE"
      - if: ${{ !cancelled() && steps.join.outcome != 'skipped' }}
        run: cat nightly-reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() && steps.join.outcome != 'skipped' && env.IN_CACHE == 'true' }}
        uses: actions/cache/save@v5
        with:
          path: conformance-store
          key: ${{ env.CACHE_KEY }}
      # A cache cannot be downloaded, and this can, for the dashboard.
      - if: ${{ !cancelled() && steps.join.outcome != 'skipped' && env.IN_CACHE == 'true' }}
        uses: actions/upload-artifact@v6
        with:
          name: conformance-store
          path: conformance-store
          overwrite: true
          retention-days: 14

  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: |
          python -m pip install --quiet uv
          uv venv --seed
          uv pip install --resolution lowest-direct --requirements pyproject.toml --extra ort
          uv pip install --no-deps .
      - run: .venv/bin/gpuconform run --target reference --target ort
      - run: .venv/bin/gpuconform coverage
      - run: uv pip install hypothesis && .venv/bin/pytest tests/suite/test_confirm.py -k each_piece_of_work

  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make tools test-nightly

  installed:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/installed

  fuzz:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [reference, ort]
    env:
      TARGET: ${{ matrix.target }}
      SEED: ${{ fromJSON(needs.plan.outputs.night).seed }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - run: gpuconform fuzz --target "$TARGET" --seconds 600 --seed "$SEED" --store fuzz/store --keep fuzz/cases
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: fuzz-${{ matrix.target }}
          path: fuzz
          overwrite: true
          retention-days: 14

  mutants:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        target: [reference]
        shard: [1/4, 2/4, 3/4, 4/4]
        include:
          - { target: ort@0.5.0, shard: 1/1 }
    env:
      TARGET: ${{ matrix.target }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - run: gpuconform mutants --target "$TARGET" --shard "$SHARD" -j 4 | tee mutants.txt
      - if: ${{ !cancelled() }}
        run: sed 's/^/    /' mutants.txt >> "$GITHUB_STEP_SUMMARY"
