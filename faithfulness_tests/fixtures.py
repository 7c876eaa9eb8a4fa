"""The fixtures. The plugin offers them to every project, and their work is done before the first test runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from faithfulness_tests.criteria.criterion import Case
    from faithfulness_tests.criteria.trained_models import TrainedModels
    from faithfulness_tests.criteria.verdict import Verdict
    from faithfulness_tests.models.trained import TrainedModel

WORKER = "faithfulness-worker"


@pytest.fixture
def faithfulness_case(request: pytest.FixtureRequest) -> Case:
    """Names the variant and fold that a test is about."""
    return request.param


@pytest.fixture
def trained_model(request: pytest.FixtureRequest, faithfulness_case: Case) -> TrainedModel:
    """Gives an ordinary test each variant of the study, trained on each fold."""
    return _worker(request).evidence.trained_model(faithfulness_case)


@pytest.fixture
def trained_models(request: pytest.FixtureRequest, faithfulness_case: Case) -> TrainedModels:
    """Gives a criterion a variant's trained models, of one fold or of all, with what was measured of them."""
    return _worker(request).trained_models(request.node)


@pytest.fixture
def verdict(request: pytest.FixtureRequest, trained_models: TrainedModels) -> Verdict:
    """Takes the requirements of a criterion's rule, and decides the test's outcome."""
    return _worker(request).verdict(request.node, trained_models)


def _worker(request: pytest.FixtureRequest) -> Any:
    return request.config.pluginmanager.get_plugin(WORKER)
