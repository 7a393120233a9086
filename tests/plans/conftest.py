import shutil

import pytest

from tests.plans.desk import Desk
from tests.plans.outline import SAMPLES


@pytest.fixture
def desk(tmp_path):
    """With the samples in it."""
    return Desk(shutil.copytree(SAMPLES, tmp_path / "desk"))
