"""Checks a token and TLS files before they are used. gRPC would take bad ones, and then fail on every call."""

import os

from trainplan._errors import quoted, refusal

TOKEN_VARIABLE = "TRAINPLAN_TOKEN"


def token_from_environment() -> str | None:
    """An empty variable means no token. One of only spaces is a secret that went missing, so it is refused."""
    given = os.environ.get(TOKEN_VARIABLE)
    if not given:
        return None
    token = given.strip()
    if not token:
        raise refusal("INVALID_VALUE", TOKEN_VARIABLE, "is blank; set it to a token, or unset it to use none")
    if not (token.isascii() and token.isprintable()):
        raise refusal("INVALID_VALUE", TOKEN_VARIABLE, "must be printable ASCII, as it travels in a header")
    return token


def check_certificates(path: str, flag: str) -> None:
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(path)
    except ssl.SSLError:
        raise refusal("INVALID_VALUE", flag, f"is {quoted(path)}, which holds no PEM certificate") from None
    except OSError as error:
        raise refusal("INVALID_VALUE", flag, f"is {quoted(path)}, which cannot be read: {error.strerror}") from None


def check_private_key(path: str, certificate_path: str, flag: str) -> None:
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate_path, path, password="")
    except ssl.SSLError:
        problem = f"is {quoted(path)}, which is not the certificate's private key, as PEM with no password"
        raise refusal("INVALID_VALUE", flag, problem) from None
    except OSError as error:
        raise refusal("INVALID_VALUE", flag, f"is {quoted(path)}, which cannot be read: {error.strerror}") from None
