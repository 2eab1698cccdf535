"""obstore's clients, one for each bucket or host: their limits of time, and their credentials."""

import base64
import os
import threading
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from onecopy._errors import FileError, MissingLibraryError
from onecopy._storage.urls import Url

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_RETRY_SECONDS = 120
_MAX_CLIENTS = 64
# obstore's default gives a whole download 30 s. Here only silence ends one.
_TIMEOUTS = {"timeout": "1year", "read_timeout": "30s"}
# Given any option for its HTTP client, obstore drops those that it found in the environment.
_CLIENT_OPTIONS = (
    "allow_http",
    "allow_invalid_certificates",
    "connect_timeout",
    "http1_only",
    "http2_only",
    "pool_idle_timeout",
    "pool_max_idle_per_host",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "randomize_addresses",
    "user_agent",
    *_TIMEOUTS,
)
_VARIABLE_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
# botocore renews keys 10 to 15 minutes before their end. obstore's default would keep them for 25.
_KEY_LIFETIME = timedelta(minutes=1)
_YES = ("1", "true", "on", "yes", "y")


class _Known(NamedTuple):
    client: "ObjectStore"
    environment: dict[str, str]  # as it was when the client was made


_known: dict[Url, _Known] = {}
_making = threading.Lock()


def retry_seconds() -> float:
    return float(text) if (text := os.environ.get("ONECOPY_RETRY_SECONDS", "")).isdigit() else _RETRY_SECONDS


def _missing_library(needer: str, library: str) -> MissingLibraryError:
    return MissingLibraryError(f"{needer} needs {library}. Install it with: pip install 'onecopy[remote]'")


def _aws_settings(bucket: str) -> dict[str, Any]:
    """The keys, region and endpoint that the aws command would use, where the environment has no keys."""
    if os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in _YES:
        return {}
    try:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
        from obstore.auth.boto3 import Boto3CredentialProvider
    except ImportError:
        raise _missing_library(f"{bucket} without AWS_ACCESS_KEY_ID or AWS_SKIP_SIGNATURE", "boto3") from None
    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        if session.get_credentials() is None:
            raise FileError(
                f"{bucket}: no credentials were found. Run `aws configure`, or set AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For a public bucket, set "
                "AWS_SKIP_SIGNATURE=true."
            )
        provider = Boto3CredentialProvider(session, ttl=_KEY_LIFETIME)
        provider()  # obstore would hide why this fails
        endpoint = session.client("s3").meta.endpoint_url
        amazons = session.client("s3", config=Config(ignore_configured_endpoint_urls=True)).meta.endpoint_url
    except (BotoCoreError, ClientError) as error:
        raise FileError(
            f"{bucket}: cannot get credentials: {str(error).strip().rstrip('.')}. Check the profile, or "
            "log in again."
        ) from None
    has_own_endpoint = endpoint != amazons and "AWS_ENDPOINT" not in os.environ
    return {"credential_provider": provider, **({"endpoint": endpoint} if has_own_endpoint else {})}


def _new_client(base: Url) -> "ObjectStore":
    try:
        from obstore import store
    except ImportError:
        raise _missing_library(f"{base.scheme}://", "obstore") from None
    retries: Any = {
        "max_retries": 1000,
        "retry_timeout": timedelta(seconds=retry_seconds()),
        "backoff": {"init_backoff": timedelta(seconds=0.05), "max_backoff": timedelta(seconds=5), "base": 2},
    }
    options: Any = dict(_TIMEOUTS)
    address = f"{base.scheme}://{base.host}"
    if not base.is_web:
        variables = {name: _VARIABLE_PREFIXES[base.scheme] + name.upper() for name in _CLIENT_OPTIONS}
        options |= {name: os.environ[each] for name, each in variables.items() if each in os.environ}
        settings = _aws_settings(address) if base.scheme == "s3" else {}
        return store.from_url(address, client_options=options, retry_config=retries, **settings)
    options["allow_http"] = base.scheme == "http"
    if base.credentials:
        token = base64.b64encode(unquote(base.credentials).encode()).decode()
        options["default_headers"] = {"Authorization": f"Basic {token}"}
    address += f"/{base.path.replace('#', '%23')}" + (f"?{base.query}" if base.query else "")
    return store.HTTPStore(address, client_options=options, retry_config=retries)


def base_and_path(url: Url) -> tuple[Url, str]:
    """What a client is made for, and the rest of the path."""
    # obstore escapes a path in its own way, but sends a client's own URL as it is.
    return (url, "") if url.is_web and "%" in url.path else (url._replace(path=""), url.path)


def client_for(base: Url) -> "ObjectStore":
    if known := _known.get(base):
        return known.client
    with _making:
        if base not in _known:
            if len(_known) >= _MAX_CLIENTS:
                del _known[next(iter(_known))]
            _known[base] = _Known(_new_client(base), dict(os.environ))
        return _known[base].client


def forget(base: Url, refused: "ObjectStore") -> None:
    """Makes the next client read its credentials anew. Only the first thread that was refused counts."""
    with _making:
        if base in _known and _known[base].client is refused:
            del _known[base]


def forget_if_outdated(base: Url) -> None:
    """Lets a dataset that is being opened see today's environment."""
    if (known := _known.get(base)) and known.environment != dict(os.environ):
        forget(base, known.client)
