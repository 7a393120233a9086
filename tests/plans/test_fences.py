"""Which lines are code. In each case `|` stands for a newline, and a line of code starts with `>`."""

import pytest

from nightcrew_agents._plans.formats.markdown.fences import find_code

PLAIN = {
    "nested with as many backticks": ">```md|>```sh|>ls|>```|>## Task 9|>```|## Task 2|>```md|>a|>```",
    "nested twice": ">```md|>```md|>```sh|>```|>```|>- [ ] a|>```|- [ ] b",
    "nested in a program's string": ">```py|>a = '''|>```json|>```|>'''|>```|## Task 2",
    "a longer outer fence": ">````|>```sh|>- [ ] a|>````|- [ ] b",
    "tildes around backticks": ">~~~|>```|>~~~|- [ ] b",
    "a block of markdown and then a bare one": ">```md|>a|>```||**Step 2**||>```|>ls|>```",
    "bare inside markdown": ">```md|>Run:|>```|>ls|>```|>```|## Task 2",
    "indented": "- [ ] a|>      ```|>      - [ ] b|>      ```|- [ ] c",
    "opened by an entry": ">- ```sh|>  ls|>  ```|- [ ] c",
    "with content that is not indented": "1. a|>   ```|>ls|>   ```|2. b",
    "indented much further than its fence": ">```py|>    ```|>```|## Task 2",
    "unclosed in an entry": "- [ ] a|>  ```|>  ls|- [ ] b",
    "unclosed at the end": "- [ ] a|>```|>ls",
    "one end for two fences": ">```md|>Run|>```sh|>ls|>```|## Task 2",
    "code and struck text in a line": "```a``` b|~~~c~~~|- [ ] d",
}
DOUBTED = {
    "unclosed": ">```sh|>ls|>## Task 2",
    "a forgotten end": ">```sh|>ls|>## Task 2|>```sh|>ls|>```|## Task 3",
    "a forgotten end in an entry": "- [ ] a|>  ```|>  ls|>- [ ] b|>  ```",
    "bare inside markdown, or two blocks": ">```md|>|>```|>## Task 2|>```|>ls|>```",
}


@pytest.mark.parametrize(("case", "doubts"), [*((c, 0) for c in PLAIN.values()), *((c, 1) for c in DOUBTED.values())])
def test_code_is_found_and_a_second_reading_is_a_doubt(case, doubts):
    lines = case.split("|")
    code = find_code([line.removeprefix(">") for line in lines], "plan.md")
    assert code.lines == {number for number, line in enumerate(lines) if line.startswith(">")}
    assert len(code.doubts) == doubts
