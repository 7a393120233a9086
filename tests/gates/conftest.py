import pytest

from tests.sessions.conftest import cli, open_cli, pat, working  # noqa: F401


@pytest.fixture
def gates(repo):
    """`gates(text)` puts that after the first lines of the repository's .nightcrew.toml, as Windows would save it."""
    file = repo / ".nightcrew.toml"
    opening = file.read_text()
    return lambda text: file.write_text(opening + text, encoding="utf-8-sig", newline="\r\n")
