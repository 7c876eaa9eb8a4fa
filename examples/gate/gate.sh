#!/usr/bin/env bash
# Judges this checkout, and blocks if a deletion score is clearly lower than in the commit $1, which is main's.
# Main's findings are made again from that commit, so they never expire. A cached store only saves the time.
# Any further arguments go to pytest.
set -euo pipefail
main=$(git rev-parse --verify "$1^{commit}")
shift
suite=(pytest --pyargs faithfulness_tests "--faithfulness-store=$PWD/.faithfulness" "$@")
folder=$(git rev-parse --show-prefix)

has_gate=$(git ls-tree --name-only "$main" -- gate.sh)
if [ -z "$has_gate" ]; then
    echo "Main has no gate yet, so there is no score to compare with."
    exec "${suite[@]}" --junitxml=reports/junit.xml
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"; git worktree prune' EXIT
git worktree add --quiet --detach "$scratch/main" "$main"
# Main's own verdicts may block. Without its scores, the run below stops.
(cd "$scratch/main/$folder" && "${suite[@]}" --faithfulness-no-page "--faithfulness-report=$scratch/report") || true

"${suite[@]}" --junitxml=reports/junit.xml \
    "--faithfulness-compare=$scratch/report/findings.json" --faithfulness-max-drop=0.1
