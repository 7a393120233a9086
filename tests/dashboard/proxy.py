"""A real reverse proxy, Caddy, with TLS on loopback. It has no admin endpoint, and gets and installs no certificate."""

import ipaddress
import socket
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.rigs.programs import program
from tests.support import until

# The recipes of docs/reference/remote.md: what goes in a site's block.
AT_THE_ROOT = "reverse_proxy 127.0.0.1:{port}"
UNDER_A_PATH = "redir /crew /crew/\nreverse_proxy /crew/* 127.0.0.1:{port}"
# A proxy that leaves no trace of itself or of the public address.
REWRITING_EVERYTHING = """handle_path /crew/* {{
    reverse_proxy 127.0.0.1:{port} {{
        header_up Host {{upstream_hostport}}
        header_up -X-Forwarded-*
        header_up -Via
    }}
}}"""

_CADDYFILE = """{{
    admin off
    auto_https off
    skip_install_trust
    persist_config off
    ocsp_stapling off
    default_bind 127.0.0.1
    servers {{
        protocols h1 h2
    }}
}}
https://127.0.0.1:{port} {{
    tls certificate.pem key.pem
    {site}
}}
"""


def start_proxy(spawn, folder, port, site):
    """Serves `site` at https://127.0.0.1:PORT until the test ends. Gives a TLS context that trusts it."""
    folder.mkdir()
    _write_certificate(folder)
    (folder / "Caddyfile").write_text(_CADDYFILE.format(port=port, site=site))
    with (folder / "log").open("w") as log:
        argv = [program("caddy"), "run", "--config", "Caddyfile"]
        caddy = spawn(argv, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=subprocess.STDOUT)

    def is_listening():
        assert caddy.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(is_listening)
    return ssl.create_default_context(cafile=folder / "certificate.pem")


def _write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
