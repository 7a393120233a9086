"""A plan as it would go on the board: its ids looked up, its dependencies settled and its files found."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from nightcrew._host.named_repository import NamedRepo
from nightcrew._host.plan_overlaps import check
from nightcrew._host.project import Project, split_at_commas
from nightcrew._protocol import limits
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.plans import Planned, Sourced
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.planning import was_proposed_for
from nightcrew_agents._plans import timing
from nightcrew_agents._plans.dependencies import settle_dependencies
from nightcrew_agents._plans.inference import TaskText, infer
from nightcrew_agents._plans.keys import assign_keys, origin_of
from nightcrew_agents._plans.links import Node, PlanFile, link
from nightcrew_agents._plans.marks import marked
from nightcrew_agents._plans.model import check_length, check_size
from nightcrew_agents._plans.origins import follow_moves
from nightcrew_agents._plans.report import Report, sounds_read_only
from nightcrew_agents._plans.same_stories import match_stories
from nightcrew_agents._plans.tree import Tree, read_tree
from nightcrew_agents._text.safe import several


class Draft:
    """`board` has the tasks of earlier imports, by key. `has_task` says whether an id such as T5 is on the board."""

    def __init__(
        self,
        plan_files: Sequence[PlanFile],
        project: Project,
        tree: Tree | None,
        board: Mapping[str, Sourced],
        has_task: Callable[[str], bool],
        find_repo: Callable[[str, Path], NamedRepo],
    ) -> None:
        """With no `tree`, no files of `project` are inferred. `find_repo` is given a `repo`, and its plan's folder."""

        def on_board(reference: str) -> str | None:
            if reference in board:
                return board[reference].id
            return reference if has_task(reference) else None

        match_stories(plan_files, board)
        self.plan_files = plan_files
        self.board = board
        self.warnings = [warning for plan_file in plan_files for warning in plan_file.listing.warnings]
        self.doubts = [doubt for plan_file in plan_files for doubt in plan_file.listing.doubts]
        self.nodes = link(plan_files, on_board, self.warnings)
        follow_moves(plan_files, board, project.root, self.warnings)
        settle_dependencies(self.nodes, self.warnings)
        assign_keys(self.nodes, board, self.warnings)
        self.by_key = {node.key: node for node in self.nodes}
        open_nodes = [node for node in self.nodes if node.is_open]
        check_size(sum(not node.item.container for node in open_nodes))
        for node in open_nodes:
            check_length(node.item.where, node.item.id, node.item.title, node.item.body, *node.item.files)
        self._own_repo = NamedRepo(project.repo, project)
        self.other_repos: dict[str, NamedRepo] = {}  # by id
        self._other_repo_of: dict[Node, str] = {}
        self._find_other_repos(open_nodes, cache(find_repo))
        self._pattern = cache(_pattern)
        self._stated = {node: self._stated_files(node) for node in open_nodes}
        self.inferred = self._infer_files(tree)
        self.tasks = timing.passed_on([self._planned(node) for node in open_nodes])
        self.origins = {origin: None for plan_file in plan_files if plan_file.is_whole for origin in plan_file.origins}
        spared = {(plan_file.origin, title) for plan_file in plan_files for title in plan_file.listing.spared}
        # The tasks that earlier imports took from these files, and that the files no longer have.
        self.removed = [
            task for key, task in board.items() if key not in self.by_key and origin_of(key) in self.origins
        ]
        self.removed = [task for task in self.removed if (origin_of(task.source), task.title) not in spared]
        self._warn_of_the_board()

    def to_send(self) -> list[Planned]:
        """The open tasks, and a stub for each task on the board that the plan has finished or removed.

        A stub is sent even if its task has ended, where there is room: a retry must send what the first try sent.
        """
        finished = [Planned(node.key, "", state=node.item.state) for node in self.nodes if not node.is_open]
        finished = [task for task in finished if task.key in self.board]
        finished += [Planned(task.source, "", state="dropped") for task in self.removed]
        if len(self.tasks) + len(finished) > limits.PLAN_ITEMS_MAX:
            finished = [task for task in finished if not self.board[task.key].is_finished]
        return [*self.tasks, *finished]

    @property
    def typed_repos(self) -> tuple[str, ...]:
        return tuple(id for named in self.other_repos.values() for id in named.typed_ids)

    @property
    def names_every_repo(self) -> bool:
        """Whether each task names another repository, so that the plan needs none of its own."""
        return bool(self.tasks) and all(task.repo for task in self.tasks)

    def new_tasks(self) -> list[Planned]:
        return [task for task in self.tasks if task.key not in self.board]

    def names(self) -> dict[str, str]:
        """For each key, a name that no other item has, and that is not the id of a board task the plan refers to."""
        outside = {id for node in self.nodes for id in (*node.board_after, node.board_parent, *node.not_runtime_of)}
        uses = Counter(id for plan_file in self.plan_files for id in plan_file.by_id)
        ambiguous = [
            plan_file for plan_file in self.plan_files if any(uses[id] > 1 or id in outside for id in plan_file.by_id)
        ]
        labels = dict(zip(ambiguous, _short_labels(ambiguous), strict=True))
        names = {}
        given = Counter[str]()
        for node in self.nodes:
            name = f"{labels[node.plan_file]}#{node.item.id}" if node.plan_file in labels else node.item.id
            given[name] += 1
            names[node.key] = name if given[name] == 1 else f"{name} ({given[name]})"
        return names

    def report(self, names: Mapping[str, str]) -> Report:
        """The report on the work that is left."""
        left = [task for task in self.tasks if not (task.key in self.board and self.board[task.key].is_finished)]
        return Report(left, names=names, inferred=self.inferred, warnings=self.warnings)

    @contextmanager
    def locating_refusals(self) -> Iterator[None]:
        """Reword a refusal that names tasks by their keys, so that it gives a file and a line."""
        try:
            yield
        except Refused as refusal:
            message, key = refusal.message, refusal.details.get("key")
            if node := self.by_key.get(key or ""):
                message = f"{node.item.where}: {message.removeprefix(f'{key}: ')}"
            elif cycle := [self.by_key[key] for key in refusal.details.get("path", ()) if key in self.by_key]:
                message = f"{cycle[0].item.where}: {message}"
            raise Refused(refusal.code, message, f"{refusal.hint} Nothing was imported.", **refusal.details) from None

    def _find_other_repos(self, nodes: Sequence[Node], find_repo: Callable[[str, Path], NamedRepo]) -> None:
        for node in nodes:
            file = node.plan_file.listing.file
            if node.item.repo is None or file is None:
                continue
            try:
                named = find_repo(node.item.repo, file.parent)
            except Refused as refusal:
                message = f"{node.item.where}: {refusal.message}"
                raise Refused(refusal.code, message, f"{refusal.hint} Nothing was imported.") from None
            if named.id != self._own_repo.id:
                self._other_repo_of[node] = named.id
                if named.checkout or named.id not in self.other_repos:
                    self.other_repos[named.id] = named

    def _infer_files(self, own_tree: Tree | None) -> dict[str, list[str]]:
        """Each task's text is matched against its own repository's files, if a checkout of that is at hand."""
        trees: dict[str | None, Tree] = {None: own_tree} if own_tree else {}
        trees |= {id: read_tree(checkout.root) for id, checkout in self.other_repos.values() if checkout}
        inferred: dict[str, list[str]] = {}
        for id, tree in trees.items():
            stated = {node: files for node, files in self._stated.items() if self._other_repo_of.get(node) == id}
            inferred |= _inferred_files(stated, tree)
        return inferred

    def _planned(self, node: Node) -> Planned:
        item = node.item
        fields = dict(item.other_fields)
        if "needs" in fields:
            fields["needs"] = replace(fields["needs"], not_runtime_of=tuple(self._not_runtime_of(node)))
        planned = Planned(
            node.key,
            item.title,
            item.body,
            hold=item.hold,
            container=item.container,
            after=(*(other.key for other in node.after), *dict.fromkeys(node.board_after)),
            parent=node.parent.key if node.parent else node.board_parent,
            files=tuple(dict.fromkeys((*self._stated[node], *self.inferred.get(node.key, ())))),
            repo=self._other_repo_of.get(node),
            **fields,
        )
        return planned if node.plan_file.is_own_format else marked(planned)

    def _not_runtime_of(self, node: Node) -> Iterator[str]:
        for other in node.not_runtime_of:
            if isinstance(other, str):
                yield other
            elif other.is_open:
                yield other.key
            elif other.key in self.board:
                yield self.board[other.key].id

    def _stated_files(self, node: Node) -> list[str]:
        patterns = []
        repo = self.other_repos[self._other_repo_of[node]] if node in self._other_repo_of else self._own_repo
        for typed in split_at_commas(node.item.files, repo.checkout.root if repo.checkout else None):
            try:
                patterns.append(self._pattern(repo, typed))
            except Refused as refusal:
                if node.plan_file.is_own_format:
                    hint = "Give patterns from the repository's root. Nothing was imported."
                    raise Refused(refusal.code, f"{node.item.where}: {refusal.message}", hint) from None
                self.warnings.append(f"{node.item.where}: {refusal.message} It is left out.")
        return patterns

    def _warn_of_the_board(self) -> None:
        for node in self.nodes:
            task = self.board.get(node.key)
            if task and task.started and node.is_open and task.title != node.item.title:
                remedy = "a new id" if node.item.has_lasting_id else "other words"
                self.warnings.append(
                    f"{node.item.where}: {node.name} is {task.id}, which began as {quote_input(task.title)} and is "
                    f"left alone. If this is new work, give it {remedy}."
                )
        still_open = [self.board[task.key] for task in self.tasks if task.key in self.board and task.is_work]
        if ids := [task.id for task in still_open if task.status == "completed"]:
            self.warnings.append(f"Open in the plan, but already completed on the board: {several(ids, 12)}.")
        for origin in self.origins if self.new_tasks() else ():
            standing = (task for task in self.board.values() if task.status != "cancelled")
            planned = [task for task in standing if was_proposed_for(task.source, origin)]
            if ids := [task.id for task in planned if origin_of(task.source) not in self.origins]:
                self.warnings.append(f"A worker has planned {origin} too, as {several(ids, 12)}. Those tasks stay.")
        unfinished = [task for task in self.removed if not task.is_finished]
        if ids := [task.id for task in unfinished if not task.started]:
            self.warnings.append(f"No longer in the plan, so an import cancels: {several(ids, 12)}.")
        if ids := [task.id for task in unfinished if task.started]:
            self.warnings.append(f"No longer in the plan, but begun and so left alone: {several(ids, 12)}.")


def _short_labels(plan_files: Sequence[PlanFile]) -> list[str]:
    """Short names that tell listings apart: their tags, their files' names or their folders' names."""
    paths = [PurePosixPath(plan_file.path) for plan_file in plan_files]
    tags = [plan_file.listing.tag for plan_file in plan_files]
    for labels in (tags, [path.name for path in paths], [path.parent.name for path in paths]):
        if all(labels) and len(set(labels)) == len(labels):
            return labels
    return [plan_file.origin for plan_file in plan_files]


def _inferred_files(stated: Mapping[Node, list[str]], tree: Tree) -> dict[str, list[str]]:
    """By key. A `no_change` task only reads the files that it names. A task that names no file gets its group's."""
    wanted = [node for node in stated if node.item.infer_files and not node.item.other_fields.get("no_change")]
    texts = [TaskText(f"{node.item.title}\n{node.item.body}", node.plan_file.path) for node in wanted]
    found = dict(zip(wanted, infer(texts, tree), strict=True))

    def files_of_group(node: Node) -> list[str]:
        group = node.parent
        if stated[node] or sounds_read_only(node.item.title) or not (group and group.item.container):
            return []
        return list(dict.fromkeys([*stated.get(group, ()), *found.get(group, ())]))

    return {
        node.key: [pattern for pattern in found[node] or files_of_group(node) if pattern not in stated[node]]
        for node in wanted
        if not node.item.container
    }


def _pattern(repo: NamedRepo, typed: str) -> str:
    (pattern,) = repo.patterns([typed])
    check([pattern])
    return pattern
