#!/usr/bin/env bash
# Installs the latest clients from npm, and runs checks.py in a network namespace that has only loopback (Linux only).
# CLIENTS_DIRECTORY is where the clients go. HOOK_TIMEOUT replaces the hooks' timeouts, in seconds.
# Arguments are passed to pytest, such as `-k codex`.
set -euo pipefail
cd "$(dirname "$0")/../.."
export CLIENTS_DIRECTORY="${CLIENTS_DIRECTORY:-/opt/clients}"

mkdir -p "$CLIENTS_DIRECTORY"
npm install --prefix "$CLIENTS_DIRECTORY" --no-audit --no-fund --loglevel=error \
  {@anthropic-ai/claude-code,@openai/codex,@google/gemini-cli,@github/copilot,opencode-ai}@latest
npm list --prefix "$CLIENTS_DIRECTORY"

# The models cannot be downloaded inside the namespace.
.venv/bin/python -m tests.support.models

exec unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh \
  .venv/bin/pytest -v tests/real_clients/checks.py "$@"
