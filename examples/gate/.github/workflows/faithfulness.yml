# Commit the suite's wheel to wheels/. Or write its git+ URL below, pinned to a commit. A fork gets no variables.
name: faithfulness
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install wheels/*.whl
      # Any earlier store is safe to restore: its entries are keyed by what they were made from.
      - uses: actions/cache/restore@v4
        with:
          path: .faithfulness
          key: faithfulness-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: faithfulness-
      - run: bash gate.sh "$MAIN" -n 4
        env:
          MAIN: ${{ github.event.pull_request.base.sha || github.event.before }}
      - if: always()
        run: pytest --faithfulness-prune=30d --faithfulness-prune=2GB
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: .faithfulness
          key: faithfulness-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always() && hashFiles('reports/latest/summary.md') != ''
        run: cat reports/latest/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: faithfulness-report
          path: reports
