"""The command that finds faults and says how to repair them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import click

from wellkept.agents.policy import load_policy
from wellkept.api.local_backend import open_engine
from wellkept.api.store import open_store
from wellkept.cli.commands import json_option, load_local_settings
from wellkept.cli.output import print_result
from wellkept.client_config.checks import check_client
from wellkept.client_config.launch_command import detect_launch_command
from wellkept.client_config.registry import get_known_clients
from wellkept.domain.diagnostics import Check
from wellkept.errors import Forbidden, WellkeptError
from wellkept.maintenance.checks import check_data_directory, check_language_model, check_model, check_store
from wellkept.maintenance.repair import repair_leaks
from wellkept.operations.authentication import authenticate_key
from wellkept.settings import Settings, load_settings
from wellkept.text.markdown import format_count


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    checks: Sequence[Check]

    def markdown(self) -> str:
        width = max(len(check.subject) for check in self.checks)
        faults = sum(check.status == "fault" for check in self.checks)
        lines = [f"{check.status:5}  {check.subject:{width}}  {check.message}" for check in self.checks]
        return "\n".join([*lines, "", f"Found {format_count(faults, 'fault')}." if faults else "No faults."])


@click.command("doctor")
@click.option(
    "--repair",
    is_flag=True,
    help="First mask stored secrets, permanently, and move globally captured conversations to their projects.",
)
@json_option
def doctor_command(repair: bool, as_json: bool) -> None:
    """Check the store, the model and the clients, and say how to repair each fault. Exits 1 if there is one."""
    checks = [*(_repair_store() if repair else ()), *_run_checks()]
    diagnosis = Diagnosis(all(check.status != "fault" for check in checks), checks)
    print_result(diagnosis, as_json=as_json)
    if not diagnosis.ok:
        sys.exit(1)


def _repair_store() -> Iterator[Check]:
    settings = load_local_settings()
    with closing(open_engine(settings, download_timeout=0)) as engine:
        caller = authenticate_key(engine, settings.api_key) if settings.api_key else None
        if caller and caller.read_only:
            raise Forbidden("This API key is read-only, so it cannot repair the store. Use one that can write.")
        directories = {name: client.directory for name, client in get_known_clients().items()}
        yield from repair_leaks(engine, caller.namespace if caller else None, directories)


def _run_checks() -> Iterator[Check]:
    try:
        settings = load_settings()
        load_policy(settings)
    except WellkeptError as error:
        yield Check("settings", "fault", str(error))
        return
    try:
        yield from _check_store(settings)
        yield from check_data_directory(settings)
    except WellkeptError as error:
        yield Check("store", "fault", str(error))
    except OSError as error:
        yield Check("store", "fault", f"{error.filename} cannot be read: {error.strerror}. Check its permissions.")
    if not settings.url:  # Otherwise the models are the server's.
        yield check_model(settings)
        yield from check_language_model(settings)
    clients = [client for client in get_known_clients().values() if client.is_installed]
    for client in clients:
        yield from check_client(client, detect_launch_command(settings))
    if not clients:
        yield Check("clients", "note", "No MCP client was found. Install one, and run `wellkept setup`.")


def _check_store(settings: Settings) -> Iterator[Check]:
    if not settings.url:
        with closing(open_engine(settings, download_timeout=0)) as engine:
            yield from check_store(
                engine, authenticate_key(engine, settings.api_key).namespace if settings.api_key else None
            )
        return
    with open_store(settings, None) as store:
        store.brief()
    yield Check(
        "store", "ok", "The server answers and accepts the key. Run `wellkept doctor` there for its own checks."
    )
    if not settings.capture_remote:
        yield Check("capture", "note", "Hooks send no transcripts to the server. To let them, set capture_remote.")
