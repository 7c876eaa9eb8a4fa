# Set the CI/CD variable FAITHFULNESS_SOURCE to the suite's git+ URL, pinned to a commit, or to its wheel.
faithfulness:
  image: python:3.11
  variables:
    MAIN_FINDINGS: pull
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      variables:
        MAIN_FINDINGS: pull-push
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  cache:
    # Any earlier store is safe to restore: its entries are keyed by what they were made from.
    - key: faithfulness
      paths: [.faithfulness]
      when: always
    # Only main saves these findings. Until it has run once, there is nothing to compare with.
    - key: main-findings
      paths: [main-findings.json]
      policy: $MAIN_FINDINGS
      unprotect: true
  script:
    - pip install "$FAITHFULNESS_SOURCE"
    - if [ -f main-findings.json ]; then compare="--faithfulness-compare=main-findings.json --faithfulness-max-drop=0.1"; fi
    - pytest --pyargs faithfulness_tests -n 4 --junitxml=reports/junit.xml $compare
    - cp reports/latest/findings.json main-findings.json
  after_script:
    - pytest --faithfulness-prune=30d --faithfulness-prune=2GB
  artifacts:
    when: always
    paths: [reports]
    reports:
      junit: reports/junit.xml
