"""Settings: `WELLKEPT_*` variables, which override `config.toml` in the data directory."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import AfterValidator, BeforeValidator

from wellkept.errors import InvalidInput
from wellkept.validation import Arguments, decode_json_string, describe_field, parse_arguments

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
DEFAULT_PORT = 7411

DirectoryPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
DirectoryPaths = Annotated[
    Sequence[DirectoryPath], BeforeValidator(lambda v: v.split(os.pathsep) if isinstance(v, str) else v)
]
Url = Annotated[str, AfterValidator(lambda url: url.rstrip("/"))]


@dataclass(frozen=True, kw_only=True)
class Settings(Arguments):
    home: Annotated[DirectoryPath, describe_field("The data directory. Default: the platform's user data directory.")]
    project: Annotated[str | None, describe_field("The current project, instead of the git repository's.")] = None
    model: Annotated[
        str, describe_field("The embedding model: a Hugging Face name or a directory. Any other needs ONNX weights.")
    ] = DEFAULT_MODEL
    model_threads: Annotated[
        int | None, describe_field("Threads that embed one text. Default: 2 on stdio, else 1.", ge=1)
    ] = None
    api_key: Annotated[str | None, describe_field("Selects a namespace, here or on the server.")] = field(
        default=None, repr=False
    )
    user: Annotated[str | None, describe_field("Selects one end user's memory in that namespace.")] = None
    url: Annotated[Url | None, describe_field("A wellkept server to use instead of the local store.")] = None
    public_url: Annotated[Url | None, describe_field("This server's external URL: the prefix of memory URLs.")] = None
    database_url: Annotated[str | None, describe_field("A PostgreSQL database to use instead of SQLite.")] = field(
        default=None, repr=False
    )
    files: Annotated[bool, describe_field("Keep a markdown file for each memory.")] = True
    files_dir: Annotated[
        DirectoryPath | None, describe_field("The directory of those files. Default: `memories` in the data directory.")
    ] = None
    capture: Annotated[bool, describe_field("Let hooks store conversations.")] = True
    capture_exclude: Annotated[
        DirectoryPaths, describe_field("Directories whose conversations hooks never store.")
    ] = ()
    capture_remote: Annotated[bool, describe_field("Let hooks send transcripts to the server at `url`.")] = False
    auto_memory: Annotated[
        bool, describe_field("Save the rules, preferences, decisions and facts in captured prompts as memories.")
    ] = True
    inject: Annotated[bool, describe_field("Let hooks add the briefing and reminders to a conversation.")] = True
    rate_limit: Annotated[int, describe_field("The server's limit of requests per second for each key.", ge=1)] = 1000
    llm_model: Annotated[
        str | None, describe_field("The language model. If it is unset, no text leaves the machine.")
    ] = None
    llm_base_url: Annotated[Url | None, describe_field("The language model's endpoint.")] = None
    llm_api_key: Annotated[str | None, describe_field("The language model's API key.")] = field(
        default=None, repr=False
    )
    llm_timeout: Annotated[float, describe_field("The timeout of one language model request, in seconds.", gt=0)] = 30
    workers: Annotated[
        Mapping[str, Any],
        BeforeValidator(decode_json_string),
        describe_field("What workers may run and read; see the agents page."),
    ] = field(default_factory=dict)

    @property
    def base_url(self) -> str:
        return self.public_url or f"http://127.0.0.1:{DEFAULT_PORT}"


VARIABLE_NAMES = {setting.name: f"WELLKEPT_{setting.name.upper()}" for setting in fields(Settings)}


def load_settings(environment: Mapping[str, str] = os.environ, /, **overrides: Any) -> Settings:
    """Read the settings without creating any file. `overrides` that are not None take precedence."""
    arguments = {name: value for name, variable in VARIABLE_NAMES.items() if (value := environment.get(variable))}
    if environment.get(VARIABLE_NAMES["user"]) == "":  # An error, or a script's unset id would mix people's memories.
        arguments["user"] = ""
    arguments |= {name: value for name, value in overrides.items() if value is not None}
    home = Path(arguments.get("home") or platformdirs.user_data_dir("wellkept", appauthor=False)).expanduser()
    path = home / "config.toml"
    try:
        file_values = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            file_values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return parse_arguments(Settings, file_values | arguments | {"home": home})
    except (OSError, ValueError, InvalidInput) as error:
        raise InvalidInput(f"Check {path} and the WELLKEPT_* variables: {error}") from None
