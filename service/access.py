"""Who may ask for what."""

import hashlib
import hmac
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from urllib.parse import urlsplit

from service.errors import Refusal
from service.settings import Settings, is_loopback

Headers = Mapping[bytes, bytes]


class Role(IntEnum):
    STRANGER = 0
    READER = 1
    OPERATOR = 2


def digest(key: bytes) -> bytes:
    """Digests are compared, not keys, so that the time taken hides a key's length too."""
    return hashlib.blake2s(key).digest()


@lru_cache(maxsize=64)
def names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
    except ValueError:
        return False


class Access:
    def __init__(self, settings: Settings) -> None:
        keys = {Role.OPERATOR: settings.api_key, Role.READER: settings.read_key}
        self.keys = [(digest(key.encode()), role) for role, key in keys.items() if key]

    def role(self, headers: Headers) -> Role:
        if not self.keys:
            refuse_other_sites(headers)
            return Role.OPERATOR
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        offered, found = digest(key.strip()), Role.STRANGER
        for expected, role in self.keys:
            if hmac.compare_digest(offered, expected) and scheme.lower() == b"bearer":
                found = role
        return found


def refuse_other_sites(headers: Headers) -> None:
    """Without a key, any web page that the operator opens could otherwise reach the service."""
    host = headers.get(b"host", b"localhost")
    if not names_loopback(host):
        raise Refusal(403, "Host: without IDFREE_API_KEY only localhost and loopback addresses are served")
    if b"origin" in headers and headers[b"origin"] != b"http://" + host:
        raise Refusal(403, "Origin: without IDFREE_API_KEY only the service's own pages may call it")


def require(role: Role, needed: Role) -> None:
    if role >= needed:
        return
    if role is Role.STRANGER:
        raise Refusal(401, "Authorization: send a valid key as `Bearer KEY`")
    raise Refusal(403, "Authorization: the read key is for item lists only")
