"""The bearer-token check of both ports."""

import hmac
from hashlib import sha256

from trainplan._errors import UnauthenticatedError


def check_token(token: str | None, header: str | bytes | None) -> None:
    """Compares digests in constant time, so that not even the token's length shows."""
    if not token:
        return
    scheme, _, offered = (header if isinstance(header, str) else "").strip().partition(" ")
    matches = hmac.compare_digest(_digest(token), _digest(offered.strip()))
    if not (matches and scheme.lower() == "bearer"):
        message = "Send this server's token, as the header Authorization: Bearer TOKEN."
        raise UnauthenticatedError("UNAUTHENTICATED", "UNAUTHENTICATED", message)


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()
