import pytest

from tests.brokers import broker  # noqa: F401
from tests.cluster.rig import Cluster
from tests.system.conftest import own  # noqa: F401


@pytest.fixture
def new_cluster(tmp_path):
    """Makes the files of a cluster of the test's own. Options go to `cluster init`."""
    made = []

    def make(*options):
        made.append(Cluster(tmp_path / f"cluster{len(made)}", *options))
        return made[-1]

    yield make
    for cluster in made:
        cluster.down()
