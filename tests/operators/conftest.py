import pytest

from tests.operators.life import one_life


@pytest.fixture
def life(site):
    """Each file gives its own `site`: a `real_cluster`."""
    with one_life(*site) as begun:
        yield begun
