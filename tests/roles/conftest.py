from tests.vendors.fixtures import *  # noqa: F403
from tests.worker.conftest import make_night  # noqa: F401
