from tests.vendors.fixtures import *  # noqa: F403
