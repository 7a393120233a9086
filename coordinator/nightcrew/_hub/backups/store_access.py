"""A connection to a hub's streams, whether or not the hub is running."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home, write_file
from nightcrew._host.hub_settings import HubSettings
from nightcrew._hub import config, keys, seals
from nightcrew._hub.access import HubAccess
from nightcrew._protocol.refusals import Unreachable
from nightcrew._transport.connection import Connection

_PATIENCE_S = 60.0
# This script stops the broker when our end of the pipe closes, which happens even if we get SIGKILL.
_KILL_ON_EOF = '"$@" & read -r _; kill $!; wait'


@contextlib.asynccontextmanager
async def open_store(home: Home, hub: HubSettings, *, check_files: bool = True) -> AsyncIterator[Connection]:
    """If a hub's only broker is not running, this starts one that no member can use."""
    with contextlib.ExitStack() as stack:
        login, broker = HubAccess.of(hub).store, Daemon(home, "broker")
        private_log = None

        def last_log_line() -> str:
            if private_log:
                return " ".join(private_log.read_text(errors="replace").splitlines()[-1:])
            return broker.log_tail() if hub.has_single_broker else ""

        if hub.has_single_broker and (lock := broker.acquire_lock()) is not None:
            stack.callback(os.close, lock)
            if check_files:
                seals.before_start(home)
            url, private_log = stack.enter_context(_private_broker(home, hub, lock))
            login = login._replace(urls=[url])
        connection = Connection(lambda: login)
        try:
            deadline = time.monotonic() + _PATIENCE_S
            while not await connection.wait_until_up(0.2):
                if time.monotonic() > deadline or "[FTL]" in last_log_line():
                    raise Unreachable(f"The broker does not answer. {last_log_line()}", "Mend that, and try again.")
            yield connection
        finally:
            await connection.close()


@contextlib.contextmanager
def _private_broker(home: Home, hub: HubSettings, lock: int) -> Iterator[tuple[str, Path]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory(prefix="nightcrew-") as name:
        pem, conf, log = (Path(name, file) for file in ("broker.pem", "broker.conf", "broker.log"))
        write_file(pem, "".join(keys.new_certificate(hub.ca, hub.ca_key)).encode())
        user = json.dumps(keys.public_key(hub.store_seed))
        accounts = f"accounts {{ STORE {{ jetstream: enabled, users: [ {{ nkey: {user} }} ] }} }}\n"
        write_file(conf, (config.render_broker(address, home.hub / "store", pem) + accounts).encode())
        with log.open("wb") as output:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _KILL_ON_EOF, "sh", hub.broker, "--config", str(conf)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                start_new_session=True,
                umask=0o077,
            )
        with process:
            yield f"tls://{address}", log
