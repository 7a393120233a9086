"""Writes the manual's generated pages. `make docs` runs this."""

from tests.manual.pages import PAGES, REFERENCE
from tests.support import CHECKOUT

for name, render in PAGES.items():
    file = REFERENCE / name
    file.write_text(render(), encoding="utf-8")
    print(f"Wrote {file.relative_to(CHECKOUT)}")
