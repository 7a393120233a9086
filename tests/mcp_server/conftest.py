import pytest

from tests.mcp_server.client import McpClient


@pytest.fixture
def mcp(spawn, box, repo):
    return lambda name=None, cwd=repo, **options: McpClient(spawn, box, cwd, name, **options)
