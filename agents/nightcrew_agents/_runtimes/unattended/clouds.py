"""What a box needs when a CLI's model is served by Amazon Bedrock or by Google's Vertex AI.

A box gets only a login that the worker's variables name. A profile in ~/.aws, gcloud's login and the machine's own role
open far more than a model, and stay outside.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from nightcrew_agents._execution.box.bubblewrap import readable
from nightcrew_agents._runtimes.unattended.box_needs import BoxNeeds, login_stays_outside, variables_matching

_BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
GOOGLE_TOKENS = "https://oauth2.googleapis.com"


def bedrock_needs(env: Mapping[str, str], region: str | None = None) -> BoxNeeds:
    if env.get(_BEDROCK_KEY):
        login = {_BEDROCK_KEY: env[_BEDROCK_KEY]}
    elif env.get("AWS_ACCESS_KEY_ID"):
        login = variables_matching("AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)", env)
    else:
        remedy = f"Give the worker a Bedrock API key in {_BEDROCK_KEY}, or AWS_ACCESS_KEY_ID and its secret."
        raise login_stays_outside("An AWS profile or the machine's own role", remedy)
    region = region or env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    if not region:
        raise login_stays_outside("The region in ~/.aws", "Give the worker AWS_REGION.")
    hosts = [f"{service}.{region}.amazonaws.com" for service in ("bedrock", "bedrock-runtime")]
    return BoxNeeds(
        variables=login | {"AWS_REGION": region, "AWS_EC2_METADATA_DISABLED": "true"},
        urls=[f"https://{host}" for host in (*hosts, f"bedrock-mantle.{region}.api.aws")],
    )


def vertex_url(region: str) -> str:
    if region == "global":
        return "https://aiplatform.googleapis.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{region}-aiplatform.googleapis.com"


def google_login_needs(env: Mapping[str, str]) -> BoxNeeds:
    """The file can only be read, since no refresh changes it."""
    remedy = f"Give the worker {_GOOGLE_FILE}, with the key file of a service account that can only use Vertex AI."
    if not env.get(_GOOGLE_FILE):
        raise login_stays_outside("gcloud's login or the machine's own service account", remedy)
    file = Path(env[_GOOGLE_FILE]).absolute()
    try:
        kind = json.loads(file.read_bytes())["type"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        raise login_stays_outside(f"{file} is no file of Google's credentials, and so", remedy) from None
    if kind not in ("service_account", "authorized_user"):
        raise login_stays_outside(f"The login of the kind {kind} in {file}", remedy)
    project = variables_matching(r"GOOGLE_CLOUD_(QUOTA_)?PROJECT|GCLOUD_PROJECT", env)
    return BoxNeeds(
        mounts=[readable(file)],
        variables=project | {_GOOGLE_FILE: str(file), "METADATA_SERVER_DETECTION": "none"},
        urls=[GOOGLE_TOKENS],
    )
