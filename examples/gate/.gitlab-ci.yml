# Commit the suite's wheel to wheels/. Or write its git+ URL below, pinned to a commit.
faithfulness:
  image: python:3.11
  variables:
    GIT_DEPTH: "0"
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "push"
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  # Any earlier store is safe to restore: its entries are keyed by what they were made from.
  cache:
    key: faithfulness
    paths: [.faithfulness]
    when: always
  script:
    - pip install wheels/*.whl
    - bash gate.sh "${CI_MERGE_REQUEST_DIFF_BASE_SHA:-$CI_COMMIT_BEFORE_SHA}" -n 4
  after_script:
    - pytest --faithfulness-prune=30d --faithfulness-prune=2GB
  artifacts:
    when: always
    paths: [reports]
    reports:
      junit: reports/junit.xml
