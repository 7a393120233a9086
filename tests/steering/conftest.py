from tests.worker.conftest import make_night, night

__all__ = ["make_night", "night"]
