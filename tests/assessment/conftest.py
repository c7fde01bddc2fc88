import pytest

from offrl.assessment import fit_models
from tests.assessment.plants import alternating_logs, plant_logs


@pytest.fixture(scope="session")
def plant():
    return fit_models(plant_logs())


@pytest.fixture(scope="session")
def alternating():
    return fit_models(alternating_logs())
