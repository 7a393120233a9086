from tests.sessions.conftest import cli, open_cli, working  # noqa: F401
from tests.worker.conftest import make_night, night  # noqa: F401
