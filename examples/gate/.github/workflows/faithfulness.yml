# Set the repository variable FAITHFULNESS_SOURCE to the suite's git+ URL, pinned to a commit, or to its wheel.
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
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.FAITHFULNESS_SOURCE }}
      # Any earlier store is safe to restore: its entries are keyed by what they were made from.
      - uses: actions/cache/restore@v4
        with:
          path: .faithfulness
          key: faithfulness-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: faithfulness-
      # Only main saves these findings. Until it has run once, there is nothing to compare with.
      - uses: actions/cache/restore@v4
        with:
          path: main-findings.json
          key: main-findings-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: main-findings-
      - run: >-
          pytest --pyargs faithfulness_tests -n 4 --junitxml=reports/junit.xml
          ${{ hashFiles('main-findings.json') != '' && '--faithfulness-compare=main-findings.json --faithfulness-max-drop=0.1' || '' }}
      - if: github.ref == 'refs/heads/main'
        run: cp reports/latest/findings.json main-findings.json
      - if: github.ref == 'refs/heads/main'
        uses: actions/cache/save@v4
        with:
          path: main-findings.json
          key: main-findings-${{ github.run_id }}-${{ github.run_attempt }}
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
