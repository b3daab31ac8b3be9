import pytest

from tests.deploy.compose import Checkout


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a checkout")
