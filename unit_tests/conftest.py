import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

from unit_tests.project import ROOT, Project

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
threadpool_limits(1)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    Project.may_run = item.get_closest_marker("slow") is not None


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
