import pytest
from installation import install

collect_ignore = ["provider"]  # It is a stage of its own, which needs ONNX Runtime's headers.


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Where the build under test is installed."""
    return install(tmp_path_factory.mktemp("installed"))
