"""Connects the MCP SDK's OAuth handlers to the store."""

import base64
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote_plus, urlencode

from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from wellkept.core.context import Engine
from wellkept.http.oauth.clients import RegisteredClient, validate_registration
from wellkept.http.oauth_resource import MCP_PATH, is_local_resource
from wellkept.operations import oauth
from wellkept.operations.oauth import TOKEN_LIFETIMES, Grant, TokenKind
from wellkept.timestamps import SECOND

CONSENT_PATH = "/consent"

_CODE_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)


@dataclass
class OAuthProvider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Serves one request. `find_grant` enforces expiry by the engine's clock, so the SDK's models never expire."""

    engine: Engine
    issuer: str

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        validate_registration(client_info)
        metadata = client_info.model_dump_json(exclude={"client_secret"}, exclude_none=True)
        await run_in_threadpool(
            oauth.register_client, self.engine, client_info.client_id, client_info.client_secret, metadata
        )

    async def get_client(self, client_id: str) -> RegisteredClient | None:
        return await run_in_threadpool(find_registered_client, self.engine, client_id)

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        """Return the URL of the consent page. It holds the whole request, so nothing is stored before consent."""
        request_json = validate_authorization(params, self.issuer).model_dump_json()
        return f"{CONSENT_PATH}?{urlencode({'client_id': client.client_id, 'request': request_json})}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if not (grant := await self._find_grant(authorization_code, "code")):
            return None
        params = AuthorizationParams.model_validate_json(grant.parameters)
        return AuthorizationCode(
            code=authorization_code,
            client_id=grant.client_id,
            scopes=params.scopes or [],
            expires_at=math.inf,
            code_challenge=params.code_challenge,
            redirect_uri=params.redirect_uri,
            redirect_uri_provided_explicitly=params.redirect_uri_provided_explicitly,
        )

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        if not (grant := await self._find_grant(refresh_token, "refresh")):
            return None
        scopes = AuthorizationParams.model_validate_json(grant.parameters).scopes or []
        return RefreshToken(token=refresh_token, client_id=grant.client_id, scopes=scopes)

    async def load_access_token(self, token: str) -> AccessToken | None:
        grant = await self._find_grant(token, "access")
        return AccessToken(token=token, client_id=grant.client_id, scopes=[]) if grant else None

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return await self._redeem_token(authorization_code.code, "code")

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await self._redeem_token(refresh_token.token, "refresh")

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        if grant := await self._find_grant(token.token, "access" if isinstance(token, AccessToken) else "refresh"):
            await run_in_threadpool(oauth.revoke_grant, self.engine, grant)

    async def _find_grant(self, token: str, kind: TokenKind) -> Grant | None:
        return await run_in_threadpool(oauth.find_grant, self.engine, token, kind)

    async def _redeem_token(self, token: str, kind: TokenKind) -> OAuthToken:
        grant = await self._find_grant(token, kind)
        tokens = await run_in_threadpool(oauth.redeem_token, self.engine, grant, token, kind) if grant else None
        if not tokens:
            raise TokenError("invalid_grant", "The code or refresh token was already used or is revoked.")
        return OAuthToken(
            access_token=tokens[0], refresh_token=tokens[1], expires_in=TOKEN_LIFETIMES["access"] // SECOND
        )


@dataclass
class HashedSecretAuthenticator(ClientAuthenticator):
    """Replaces the SDK's authenticator, which needs client secrets to be stored as plain text."""

    engine: Engine

    async def authenticate_request(self, request: Request) -> OAuthClientInformationFull:
        form = await request.form()
        client_id, secret = str(form.get("client_id", "")), str(form.get("client_secret", ""))
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):  # A malformed header leaves the form's values.
                client_id, secret = map(unquote_plus, base64.b64decode(credentials).decode().split(":", 1))
        client = await run_in_threadpool(oauth.find_client, self.engine, client_id)
        if client is None or not client.accepts_secret(secret):
            raise AuthenticationError("The client_id is unknown, or the client_secret is wrong. Register again.")
        return RegisteredClient.model_validate_json(client.metadata)


def find_registered_client(engine: Engine, client_id: str) -> RegisteredClient | None:
    client = oauth.find_client(engine, client_id)
    return RegisteredClient.model_validate_json(client.metadata) if client else None


def validate_authorization(params: AuthorizationParams, issuer: str) -> AuthorizationParams:
    """Return `params` with the audience as `resource`. Raise AuthorizeError for a bad resource or code challenge."""
    if not is_local_resource(params.resource, issuer):
        raise AuthorizeError("invalid_target", f"resource must be {issuer}{MCP_PATH}.")
    if not _CODE_CHALLENGE.fullmatch(params.code_challenge):
        raise AuthorizeError("invalid_request", "code_challenge must be a SHA-256 digest in URL-safe base64.")
    return params.model_copy(update={"resource": issuer + MCP_PATH})
