"""The pages that are generated, each with the function that gives its text."""

from tests.manual import commands, mcp_tools, project_file, settings
from tests.support import CHECKOUT

REFERENCE = CHECKOUT / "docs/reference"
PAGES = {
    "commands.md": commands.render,
    "mcp-tools.md": mcp_tools.render,
    "settings.md": settings.render,
    "project-file.md": project_file.render,
}
