"""OAuth 2.1 for `/mcp`. The server is both the resource server and the authorization server."""
