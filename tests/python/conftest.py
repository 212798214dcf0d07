import os

import pytest

DEVICES = (os.environ.get("DUNNAGE_TEST_DEVICES") or "cpu,vulkan").split(",")


@pytest.fixture(params=DEVICES)
def device(request):
    """The name of each device to test on. One that does not open is a failure."""
    return request.param
