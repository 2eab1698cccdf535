"""Tells a URL from a path, and what of it may be shown."""

import re
from typing import NamedTuple

from onecopy._errors import InputError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(?:([^/?#]*)@)?([^/?#]*)(.*)", re.DOTALL)
_WEB_SCHEMES = ("https", "http")
_SCHEMES = ("s3", "gs", "az", *_WEB_SCHEMES)


class Url(NamedTuple):
    scheme: str
    credentials: str
    host: str  # or bucket
    path: str  # with no slash at either end
    query: str

    @property
    def is_web(self) -> bool:
        return self.scheme in _WEB_SCHEMES


def is_url(location: str) -> bool:
    return _URL.fullmatch(location) is not None


def _split(location: str) -> Url | None:
    if not (found := _URL.fullmatch(location)):
        return None
    scheme, credentials, host, rest = found.groups("")
    path, _, query = rest.partition("?")
    return Url(scheme.lower(), credentials, host, path.strip("/"), query)


def shown(location: str) -> str:
    """Without its query and credentials, either of which may be a secret."""
    url = _split(location)
    return f"{url.scheme}://{url.host}/{url.path}".rstrip("/") if url else location


def parsed(location: str) -> Url:
    url = _split(location)
    if url is None or url.scheme not in _SCHEMES or not url.host:
        raise InputError(
            f"{shown(location)}: expected a path, or a URL with s3://, gs://, az:// or https://."
        )
    if not url.is_web and (url.credentials or url.query):
        raise InputError(
            f"{shown(location)}: expected only a bucket and a path. Put credentials and options into the "
            "environment, such as AWS_ACCESS_KEY_ID."
        )
    return url
