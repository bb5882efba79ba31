"""Recovers the per-session variables of an interactive Codex session.

Such sessions share one background server, which runs their hooks with the environment of the session that started it.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from wellkept.hooks.events import Event

_SESSION_VARIABLES = ("WELLKEPT_CAPTURE", "WELLKEPT_INJECT")
_USER_VARIABLE = "WELLKEPT_USER"
_FALSE_VALUES = ("0", "f", "false", "n", "no", "off")


def apply_session_variables(event: Event, environment: Mapping[str, str], pid: int) -> Mapping[str, str]:
    """If Codex's background server started the hook `pid`, return `environment` with the variables of its session.

    Several sessions can be open in one directory, and nothing tells which one `event` is from. A start event is then
    disabled if any of them is, which marks its conversation private, and a later event only if all are. If their
    end users differ, every event is disabled.
    """
    if event.transcript is None or not event.transcript.name.startswith("rollout-"):
        return environment
    session_environments = _read_session_environments(event.directory, pid)
    if not session_environments:
        return environment
    combine = any if event.kind == "start" else all
    result = dict(environment)
    for name in _SESSION_VARIABLES:
        values = [variables.get(name, "") for variables in session_environments]
        is_disabled = combine(value.lower() in _FALSE_VALUES for value in values)
        result[name] = "false" if is_disabled else next((v for v in values if v.lower() not in _FALSE_VALUES), "")
    users = {variables.get(_USER_VARIABLE, "") for variables in session_environments}
    if len(users) > 1:
        return result | dict.fromkeys(_SESSION_VARIABLES, "false")
    result.pop(_USER_VARIABLE, None)
    return result | {_USER_VARIABLE: user} if (user := users.pop()) else result


def _read_session_environments(directory: Path, pid: int) -> list[dict[str, str]]:
    """Return the variables of the interactive Codex processes in `directory`, else of those in any directory."""
    import psutil  # Only Codex's events need it.

    with suppress(psutil.Error):
        if any({"app-server", "--listen"} <= set(parent.cmdline()) for parent in psutil.Process(pid).parents()[:3]):
            sessions = []
            for process in psutil.process_iter(["name"]):
                with suppress(psutil.Error):
                    is_codex = process.info["name"] in ("codex", "codex.exe")
                    if is_codex and {"app-server", "exec"}.isdisjoint(process.cmdline()):
                        variables = {
                            name: process.environ().get(name, "") for name in (*_SESSION_VARIABLES, _USER_VARIABLE)
                        }
                        sessions.append((Path(process.cwd()) == directory.resolve(), variables))
            return [variables for is_local, variables in sessions if is_local] or [item[1] for item in sessions]
    return []
