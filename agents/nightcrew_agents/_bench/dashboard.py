"""The dashboard of a team with a long history, over HTTP from a process of its own."""

import asyncio
import itertools
import json
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from nightcrew.client import Team
from nightcrew_agents._bench.rig import RAW, Rig, timed
from nightcrew_agents._bench.rows import Row, latency_row
from nightcrew_agents._demo.throwaway import NIGHTCREW

_FULL, _QUICK = (5000, 100_000), (48, 500)  # tasks and messages
_AGENTS, _CALLS_EACH_AT_ONCE = 10, 20
_PAGES_A_ROUND, _APPENDS_A_ROUND = 3, 30
_BODY = "The cart is ready for review, and its tests pass. Please look at how the total of order {} is rounded."

_filled: WeakKeyDictionary[Rig, str] = WeakKeyDictionary()


async def _fill(teams: list[Team], tasks: int, messages: int) -> None:
    """Half of the tasks are completed. Of the rest, half are ready and half wait for one of those."""
    agents = [await team.join(f"agent-{number}") for number, team in enumerate(teams)]

    async def share(count: int, job: Callable[[int, int], Awaitable[object]]) -> None:
        numbers = iter(range(count))

        async def work(at: int) -> None:
            for number in numbers:
                await job(at, number)

        await asyncio.gather(*(work(at) for at in range(len(agents)) for _ in range(_CALLS_EACH_AT_ONCE)))

    async def four_tasks(at: int, number: int) -> None:
        add = partial(agents[at].add_task, f"Review order {number}", body=_BODY.format(number))
        for _ in range(2):
            await agents[at].done((await agents[at].claim((await add()).id)).id)
        await add(after=[(await add()).id])

    await share(tasks // 4, four_tasks)
    await share(messages, lambda at, number: agents[at].send(agents[at - 1].name, _BODY.format(number)))


async def _busy_team(rig: Rig) -> str:
    if rig not in _filled:
        name = _filled[rig] = rig.new_team()
        async with AsyncExitStack() as stack:
            teams = [await stack.enter_async_context(rig.connect(name)) for _ in range(_AGENTS)]
            await _fill(teams, *(_QUICK if rig.quick else _FULL))
    return _filled[rig]


@asynccontextmanager
async def _browsing(rig: Rig, team: str) -> AsyncIterator[Callable[[str], tuple[int, bytes]]]:
    argv = [*NIGHTCREW, "dashboard", "--team", team, "--json"]
    with subprocess.Popen(argv, cwd=rig.hub.folder, env=rig.hub.env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            url = urlsplit(json.loads(await asyncio.to_thread(process.stdout.readline))["url"])

            def get(path: str, cookie: str = "") -> tuple[HTTPResponse, bytes]:
                with closing(HTTPConnection(url.netloc)) as connection:
                    connection.request("GET", path, headers={"Cookie": cookie})
                    response = connection.getresponse()
                    return response, response.read()

            headers = (await asyncio.to_thread(get, f"/?{url.query}"))[0].headers

            def page(path: str) -> tuple[int, bytes]:
                response, body = get(headers["Location"] + path, headers["Set-Cookie"].partition(";")[0])
                return response.status, body

            yield page
        finally:
            process.terminate()


async def _page_row(rig: Rig, measure: str, path: str) -> Row:
    async with _browsing(rig, await _busy_team(rig)) as page:
        for tries in itertools.count():  # The index follows the log at its own pace.
            if (await asyncio.to_thread(page, path))[0] == 200:
                break
            assert tries < 30, "The page can be had."

        def fetch() -> None:
            status, body = page(path)
            assert status == 200
            assert b"order" in body, "The page shows the team's work."

        pages = partial(timed, partial(asyncio.to_thread, fetch), _PAGES_A_ROUND)
        seconds = await rig.compare(pages, partial(timed, rig.raw_append, _APPENDS_A_ROUND))
    return latency_row(measure, RAW, seconds, at_most=100)


async def dashboard_first_page(rig: Rig) -> Row:
    return await _page_row(rig, "dashboard's first page, p50", "")


async def dashboard_search(rig: Rig) -> Row:
    """For a word that is in every message and task, which is the slowest kind to count."""
    return await _page_row(rig, "dashboard's search, p50", "search?q=rounded")
