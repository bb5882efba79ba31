"""Rules for OAuth clients: what may be registered, and where a browser may be redirected."""

from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl

MAX_REGISTRATION_BYTES = 8 << 10
MAX_REDIRECT_URIS = 10
MAX_CLIENT_NAME_CHARACTERS = 200
REGISTRATIONS_PER_SECOND, REGISTRATION_BURST = 0.1, 60

_LOOPBACK_HOSTS = ("127.0.0.1", "[::1]", "localhost")
_EDITOR_SCHEMES = ("cursor", "vscode", "vscode-insiders", "windsurf")


class RegisteredClient(OAuthClientInformationFull):
    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """Accept any scope. Rights come from the key, so scopes have no effect."""
        return requested_scope.split() if requested_scope else None

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """Accept any port in a loopback URI, as RFC 8252 requires."""
        if redirect_uri is not None and is_loopback_uri(redirect_uri):
            registered = [_get_parts_without_port(uri) for uri in self.redirect_uris or ()]
            if _get_parts_without_port(redirect_uri) in registered:
                return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def is_loopback_uri(uri: AnyUrl) -> bool:
    return uri.scheme == "http" and uri.host in _LOOPBACK_HOSTS


def validate_registration(client: OAuthClientInformationFull) -> None:
    """Raise RegistrationError if `client` exceeds a limit or has an unsafe redirect URI."""
    if len(client.client_name or "") > MAX_CLIENT_NAME_CHARACTERS:
        message = f"client_name exceeds the limit of {MAX_CLIENT_NAME_CHARACTERS} characters."
        raise RegistrationError("invalid_client_metadata", message)
    if not 1 <= len(client.redirect_uris or ()) <= MAX_REDIRECT_URIS:
        raise RegistrationError("invalid_redirect_uri", f"redirect_uris must have 1 to {MAX_REDIRECT_URIS} items.")
    for uri in client.redirect_uris or ():
        is_application_uri = uri.scheme in _EDITOR_SCHEMES or "." in uri.scheme  # As in com.example.app:/callback.
        has_safe_scheme = uri.scheme == "https" or is_loopback_uri(uri) or is_application_uri
        if not has_safe_scheme or uri.fragment is not None or uri.username or uri.password:
            raise RegistrationError(
                "invalid_redirect_uri",
                "A redirect URI must use HTTPS, HTTP on loopback or an application's scheme, "
                "and have no fragment or user name.",
            )


def _get_parts_without_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.username, uri.password, uri.host, uri.path or "/", uri.query, uri.fragment
