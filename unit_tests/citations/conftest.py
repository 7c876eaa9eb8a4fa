import pytest

from faithfulness_tests import run


@pytest.fixture
def judge(tmp_path):
    def judged(study, **options):
        return run(study, **{"store": tmp_path / "store", "report": tmp_path / "report", "no_page": True} | options)

    return judged
