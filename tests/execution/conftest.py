import pytest

from tests.execution.mischief import experiment, results


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """What the experiment gives in this process."""
    return results(experiment(tmp_path_factory.mktemp("unbroken"), workers=1))
