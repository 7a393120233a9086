"""The files that each task is likely to change, from its text and the repository's tree."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from nightcrew._host.plan_overlaps import check
from nightcrew._protocol.globs import literal
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.text import CONTEXT_HEADING
from nightcrew_agents._plans.mentions import Mention, mentions
from nightcrew_agents._plans.tree import Tree

_FILES_MAX = 250
_MENTIONS_MAX = 5000  # in one task

_DOCUMENT = re.compile(r".*\.(?:md|mdx|rst|txt|adoc|pdf)|README|CHANGELOG", re.IGNORECASE)
_EXTENSION = re.compile(
    "py|pyi|ipynb|[cm]?[jt]sx?|vue|svelte|astro|go|mod|rs|rb|erb|php|java|kts?|scala|swift|cs|csproj|[ch](?:pp)?|cc"
    "|dart|exs?|lua|zig|sh|ps1|sql|prisma|proto|graphql|gql|html?|s?css|less|jsonc?|jsonl|ya?ml|toml|ini|cfg|conf|xml"
    "|gradle|properties|plist|tf|nix|lock|mdx?|rst|txt|adoc|csv|svg|png|ico|j2|tmpl"
)
_DOT_FILE = re.compile(r"\.(?:env(?:\.\w+)?|\w+ignore|\w+rc|editorconfig|gitattributes|[\w-]+(?:\.[\w-]+)+)")
# Products, and attributes in code, that are spelt like files.
_NOT_A_FILE = re.compile(
    r"(?i:node|next|nuxt|vue|react|express|nest|three|d3|chart|moment|day|ember|angular|alpine|p5|pdf|auth0|passport"
    r"|highlight|video|solid|backbone|discord|ethers|web3|commander|inquirer|fuse)\.js|[A-Z][a-z]+(?:Auth)?\.js"
    r"|(?:res|req|resp|response|request|self|this|express|console|process|window|document|os|sys|np|pd)\.\w+"
)
_HOST = re.compile(r"(?:[\w-]+\.)+(?:com|org|net|io|dev|in|ai|app|co)|localhost")
_PLACEHOLDER = re.compile(r"<[\w -]+>|\$?\{[\w-]+\}")
_WILDCARD = re.compile(r"[*?{<]")  # or the start of a placeholder
_DESCRIBES_A_GLOB = re.compile(r"\b(?:ignor|exclud|includ|match|pattern|glob|cover|watch|scan|configur|pick)", re.I)


class TaskText(NamedTuple):
    text: str
    plan_path: str  # of the plan that the task is from


def infer(texts: Sequence[TaskText], tree: Tree) -> list[list[str]]:
    """Patterns for each text. Files that the plan is to create join `tree`, so that other tasks' names find them."""
    by_text = [[_from_root(mention, text, tree) for mention in _own_mentions(text.text)] for text in texts]
    new_files = [
        mention.text
        for found in by_text
        for mention in found
        if "/" in mention.text and not mention.cited and _is_new_file(mention.text, tree)
    ]
    # The longest first, so that `models/user.py` is recognised as the tail of `src/models/user.py`.
    for path in sorted(new_files, key=len, reverse=True):
        if not tree.ending_with(path) or path.partition("/")[0] in tree.folders:
            tree.add(path)
    return [_Resolver(found, text.plan_path, tree).patterns() for found, text in zip(by_text, texts, strict=True)]


def _own_mentions(text: str) -> list[Mention]:
    """The mentions in a task's own words or, failing that, in the headings above it. Other context is only to read."""
    own, _, context = text.partition(CONTEXT_HEADING)
    title, _, body = own.partition("\n")
    if title.endswith("…") and body.startswith(title[:-1]):  # The cut may be in a path, and the body has it whole.
        own = body
    headings = [line for line in re.findall("^Part of: (.*)", context, re.MULTILINE) if not line.endswith("…")]
    return list(islice(mentions(own), _MENTIONS_MAX)) or list(islice(mentions("\n".join(headings)), _MENTIONS_MAX))


def _is_file_name(name: str, tree: Tree) -> bool:
    """Whether the name looks like a file's, whether or not there is such a file."""
    _, suffix = posixpath.splitext(name)
    if _DOT_FILE.fullmatch(name):
        return True
    if not suffix:
        return bool(re.fullmatch("[A-Z][a-z]+file|CODEOWNERS|LICENSE", name))
    extension = suffix[1:]
    return bool(_EXTENSION.fullmatch(extension)) or (extension in tree.extensions and extension.isalpha())


def _from_root(mention: Mention, text: TaskText, tree: Tree) -> Mention:
    """The mention with its path written from the root. The path is empty if it is a route or leads outside."""
    path = mention.text
    if tree.root and path.startswith(f"{tree.root}/"):
        path = path[len(tree.root) + 1 :]
    elif path.startswith("../"):
        path = posixpath.normpath(posixpath.join(posixpath.dirname(text.plan_path), path))
        path = path if path in tree.files else ""
    elif path.startswith("/"):
        name = posixpath.basename(path)
        in_a_folder = posixpath.dirname(path[1:]) in tree.folders and _is_file_name(name, tree)
        path = path[1:] if path[1:] in tree.files or (in_a_folder and not name.endswith((".json", ".html"))) else ""
    elif path.startswith("@") and path[1:] in tree.files:
        path = path[1:]
    path = re.sub(r"^(?:\./|@/)+", "", path)
    if any(name in ("", ".", "..", "...") for name in path.removesuffix("/").split("/")):
        path = ""
    return mention._replace(text=path)


def _is_foreign(path: str, tree: Tree) -> bool:
    """A package, an address, a route, a command, or a path that is not in the repository."""
    first = path.partition("/")[0]
    if ":" in path or (
        re.search(r"\s", path) and re.search(r"\s", path.removeprefix(_longest_known_folder(path, tree)))
    ):
        return True
    outside = first.startswith(("@", "~", "$", "-")) or first == "node_modules" or _HOST.fullmatch(first)
    return bool(outside) and first not in tree.folders


def _longest_known_folder(path: str, tree: Tree) -> str:
    while path and path not in tree.folders:
        path = path.rpartition("/")[0]
    return path


def _is_new_file(path: str, tree: Tree) -> bool:
    if path in tree.files or _WILDCARD.search(path) or _is_foreign(path, tree):
        return False
    first, *_, name = path.split("/")
    if first not in tree.folders and (_NOT_A_FILE.fullmatch(name) or (_is_file_name(first, tree) and first[0] != ".")):
        # `components/Chart.js` is a file, but `Node.js/Express.js` and `a.py/b.py` are two words each.
        return first.islower() and "." not in first and name[0].isupper()
    return _is_file_name(name, tree) or bool(first in tree.folders and re.fullmatch(r".+\.[a-z]{1,10}", name))


class _Resolver:
    """From one task's mentions to patterns. The whole paths that the task names help to place its partial ones."""

    def __init__(self, found: Sequence[Mention], plan_path: str, tree: Tree) -> None:
        self._mentions = [mention for mention in found if mention.text]
        self._plan_path = plan_path
        self._tree = tree
        whole_paths = [mention.text for mention in self._mentions if "/" in mention.text and mention.text in tree.files]
        self._by_name = {posixpath.basename(path): path for path in whole_paths}
        self._folders = list(dict.fromkeys(map(posixpath.dirname, whole_paths)))[:_FILES_MAX]

    def patterns(self) -> list[str]:
        found: dict[str, None] = {}
        for _, sentence in groupby(self._mentions, lambda mention: mention.sentence):
            found |= dict.fromkeys(self._in_sentence(list(sentence)))
        # A folder that is named along with files in it only says where those files go, so `folder/**` is dropped.
        above = {pattern[: slash.end()] + "**" for pattern in found for slash in re.finditer(r"/(?!\*\*$)", pattern)}
        return [pattern for pattern in found if pattern not in above and _is_valid_pattern(pattern)][:_FILES_MAX]

    def _in_sentence(self, sentence: Sequence[Mention]) -> Iterator[str]:
        folders = [mention.text.rstrip("/") for mention in sentence if not mention.cited and self._is_folder(mention)]
        previous = ""  # the last whole path of the current list, as in `src/tax.py, fee.py and tip.py`
        for mention in sentence:
            if not mention.continues_list:
                previous = ""
            if "/" not in mention.text:
                patterns = _as_patterns(self._resolve_name(mention, previous, folders))
            elif mention.text in self._tree.files:
                patterns = _as_patterns([mention.text])
                previous = mention.text
            else:
                patterns = self._resolve_path(mention)
                if len(patterns) == 1 and not re.search(r"[*?{\\]", patterns[0]):
                    previous = patterns[0]
            yield from (pattern for pattern in patterns if not self._is_cited(mention, pattern))

    def _is_folder(self, mention: Mention) -> bool:
        text, tree = mention.text, self._tree
        if "/" not in text or _WILDCARD.search(text) or _is_foreign(text, tree):
            return False
        return text.endswith("/") or text in tree.folders

    def _is_cited(self, mention: Mention, pattern: str) -> bool:
        """Whether the task only refers to the file. Documents, and the files of a spec, usually are only read."""
        if mention.cited or pattern.removesuffix("/**") == literal(self._plan_path):
            return True
        folder = posixpath.dirname(self._plan_path)
        beside_the_plan = bool(re.match(r"(?:.*/)?specs?/", self._plan_path)) and pattern.startswith(f"{folder}/")
        if beside_the_plan or _DOCUMENT.fullmatch(pattern):
            return mention.cited_if_document or (beside_the_plan and not mention.after_change_verb)
        return False

    def _resolve_name(self, mention: Mention, previous: str, folders: Sequence[str]) -> list[str]:
        """The path of a file that is named without its folder. `folders` are those that its sentence names."""
        name, tree = mention.text, self._tree
        known = tree.ending_with(name) or ([] if "." in name else tree.with_stem(name))
        if re.search(r"[*?{<(\s@:]", name) and not known:
            return []
        is_product = _NOT_A_FILE.fullmatch(name) and not (name[0].isupper() and (mention.quoted or previous))
        if not known and (is_product or not _is_file_name(name, tree)):
            return []
        near = [posixpath.dirname(previous)] if previous else folders[:_FILES_MAX]
        for folder in near:
            if (path := posixpath.join(folder, name)) in tree.files:
                return [path]
        if name in self._by_name and not previous:
            return [self._by_name[name]]
        same_kind = posixpath.splitext(previous)[1] == posixpath.splitext(name)[1]
        if len(near) == 1 and name not in tree.files and (same_kind or not known):
            return [posixpath.join(near[0], name)]
        return self._choose(name, known)

    def _choose(self, tail: str, candidates: Sequence[str]) -> list[str]:
        """Which of the files that end in `tail` is meant. If nothing tells, a pattern covers them all."""
        if len(candidates) == 1:
            return [candidates[0]]
        if not candidates or tail in self._tree.files:
            return [tail]
        for folder in (*self._folders, posixpath.dirname(self._plan_path)):
            if (path := f"{folder}/{tail}") in self._tree.files:
                return [path]
        return [f"**/{literal(tail)}"]

    def _resolve_path(self, mention: Mention) -> list[str]:
        """The patterns for a mention that has a slash, and is not a file's whole path."""
        text, tree = mention.text, self._tree
        if _is_foreign(text, tree):
            return []
        parts = text.split("/")
        first = parts[0]
        if (beside := posixpath.join(posixpath.dirname(self._plan_path), text)) in tree.files:
            return [literal(beside)]
        if self._is_folder(mention):
            is_beside = beside.rstrip("/") in tree.folders and first not in tree.folders
            return [f"{literal((beside if is_beside else text).rstrip('/'))}/**"]
        if _WILDCARD.search(text):
            return _resolve_wildcard(mention, tree)
        if known := tree.ending_with(text) or tree.with_stem(text):
            return _as_patterns(self._choose(text, known))
        if first not in tree.folders and all(_is_file_name(part, tree) for part in parts):  # as in a.py/b.py
            paths = (path for part in parts for path in self._resolve_name(mention._replace(text=part), "", ()))
            return [literal(path) for path in paths if "*" not in path]
        is_a_place = mention.quoted or re.search(r"\b(?:in|under|at|to)\s+$", mention.before)
        return [literal(text)] if is_a_place and posixpath.dirname(text) in tree.folders else []


def _resolve_wildcard(mention: Mention, tree: Tree) -> list[str]:
    """A glob, or a path with a placeholder such as `src/<name>.py`."""
    text = mention.text
    first, *_, name = text.split("/")
    pattern = _PLACEHOLDER.sub("*", text)
    is_rooted = first in tree.folders or (not _WILDCARD.search(first) and _is_file_name(name, tree))
    is_route = pattern != text and not _is_file_name(name, tree)
    is_a_setting = "*" in text and _DESCRIBES_A_GLOB.search(mention.before)  # as in `have the linter ignore ...`
    if not is_rooted or is_route or is_a_setting:
        return []
    return [f"{pattern}**" if pattern.endswith("/") else pattern]


def _as_patterns(paths: Sequence[str]) -> list[str]:
    """Escape each path, except for a `**/name` from `_choose`, which is a pattern already."""
    return [path if path.startswith("**/") else literal(path) for path in paths]


def _is_valid_pattern(pattern: str) -> bool:
    try:
        check([pattern])
    except Refused:
        return False
    return True
