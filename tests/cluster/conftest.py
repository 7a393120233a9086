from tests.brokers import broker  # noqa: F401
from tests.operations.conftest import managed  # noqa: F401
from tests.system.conftest import own  # noqa: F401
