"""Access control: the allowed Host header values and the bearer token."""

import hashlib
import hmac
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

from faultsift.errors import InputError

_MIN_TOKEN_LENGTH = 16
_HOST_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")


@dataclass(frozen=True)
class AccessPolicy:
    """The default policy allows only loopback hosts and requires no token."""

    token: str | None = None
    #: Host names in addition to loopback. If any is set, all IP addresses are allowed too.
    allowed_hosts: frozenset[str] = frozenset()

    @classmethod
    def from_options(cls, host: str, token: str | None, allowed_hosts: Iterable[str] = ()) -> Self:
        """Return the policy for listening on `host`, with the additional names `allowed_hosts`."""
        host_names = {name.lower() for name in allowed_hosts}
        if not _is_loopback(host.lower()):
            host_names |= {host.lower(), socket.gethostname().lower()}
        if host_names and not token:
            raise InputError(
                "Other computers could reach this server, so it needs a token. Give a secret of "
                f"{_MIN_TOKEN_LENGTH} characters or more in FAULTSIFT_TOKEN or with --token."
            )
        if token is not None and not re.fullmatch(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}", token):
            raise InputError(
                f"The token must have {_MIN_TOKEN_LENGTH} or more ASCII characters, and no spaces."
            )
        return cls(token, frozenset(host_names))

    def is_allowed_host(self, header: str) -> bool:
        """Return whether the Host `header` names this server, which prevents DNS rebinding."""
        if not (match := _HOST_PATTERN.fullmatch(header.lower())):
            return False
        name = match[1] or match[2]
        return (
            _is_loopback(name)
            or name in self.allowed_hosts
            or bool(self.allowed_hosts and _parse_ip_address(name))
        )

    @property
    def session_cookie(self) -> str:
        """The cookie value, derived from the token, that a browser stores instead of it."""
        return hmac.new((self.token or "").encode(), b"browser", hashlib.sha256).hexdigest()

    def is_authorized(self, *, token: str = "", session_cookie: str = "") -> bool:
        """Return whether `token` or `session_cookie` is valid, or no token is required."""
        return (
            self.token is None
            or _secrets_match(token, self.token)
            or _secrets_match(session_cookie, self.session_cookie)
        )


def _secrets_match(candidate: str, secret: str) -> bool:
    return hmac.compare_digest(candidate.encode(errors="replace"), secret.encode())


def _parse_ip_address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _parse_ip_address(name)
    return address.is_loopback if address else name == "localhost"
