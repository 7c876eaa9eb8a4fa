# Set the CI/CD variable FAITHFULNESS_SOURCE to the suite's git+ URL, pinned to a commit, or to its wheel.
faithfulness:
  image: python:3.11
  cache:
    # Any earlier store is safe to restore: its entries are keyed by what they were made from.
    key: faithfulness
    paths: [.faithfulness]
    when: always
  script:
    - pip install "$FAITHFULNESS_SOURCE"
    - pytest --pyargs faithfulness_tests -n 4 --junitxml=reports/junit.xml
  artifacts:
    when: always
    paths: [reports]
    reports:
      junit: reports/junit.xml
