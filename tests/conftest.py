import pytest
from installation import install


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Where the build under test is installed."""
    return install(tmp_path_factory.mktemp("installed"))
