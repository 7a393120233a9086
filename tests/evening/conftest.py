from tests.worker.conftest import make_night, night  # noqa: F401
