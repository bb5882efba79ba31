"""Runs each real client without a terminal, an account or telemetry, against the mock model."""

import json
import os
import shutil
import subprocess
from pathlib import Path

_INHERITED_VARIABLES = ("HOME", "HF_HUB_CACHE", "WELLKEPT_HOME")


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


class ClientDriver:
    name: str  # As `wellkept setup` knows it.
    program: str
    log_directory: str  # Relative to the home directory.
    resume_arguments: tuple[str, ...]

    def __init__(self, home, model):
        self.home, self.model = home, model
        programs = Path(os.environ["CLIENTS_DIRECTORY"]) / "node_modules" / ".bin"
        search_path = [str(programs), str(Path(shutil.which("node")).parent), os.defpath]
        # The list is closed, so that no client gets the credentials or proxies of the user who runs the checks.
        self.environment = {name: os.environ[name] for name in _INHERITED_VARIABLES}
        self.environment |= {"PATH": os.pathsep.join(search_path), "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
        self.environment |= self.configure_client()

    def configure_client(self):
        """Write the client's configuration files, and return its environment variables."""
        raise NotImplementedError

    def build_arguments(self, prompt, options):
        return [*options, "-p", prompt]

    def run_program(self, directory, arguments, variables=None, *, check=True):
        result = subprocess.run(
            [self.program, *arguments],
            cwd=directory,
            env=self.environment | {"PWD": str(directory)} | (variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    def send_prompt(self, directory, prompt, *, resume=False, options=(), **variables):
        """Run one turn, and return its requests that offer tools. Those for titles and summaries offer none."""
        self.model.requests.clear()
        arguments = self.build_arguments(prompt, [*options, *(self.resume_arguments if resume else ())])
        self.run_program(directory, arguments, variables)
        return [request for request in self.model.requests if request.get("tools")]

    def compact_and_send_prompt(self, directory, prompt):
        """Compact the last conversation, continue it with `prompt`, and return the requests of that turn."""
        self.send_prompt(directory, "/compact", resume=True)
        return self.send_prompt(directory, prompt, resume=True)


class ClaudeCodeDriver(ClientDriver):
    name, program, log_directory = "claude-code", "claude", ".claude/projects"
    resume_arguments = ("--continue",)

    def configure_client(self):
        return {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "mock",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
        }


class CodexDriver(ClientDriver):
    name, program, log_directory = "codex", "codex", ".codex/sessions"
    resume_arguments = ("resume", "--last")

    def configure_client(self):
        lines = [
            'model = "mock"',
            'model_provider = "mock"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "feedback.enabled = false",
            "features.plugins = false",
            "[model_providers.mock]",
            'name = "mock"',
            f'base_url = "{self.model.url}/v1"',
        ]
        write_file(self.home / ".codex" / "config.toml", "\n".join(lines) + "\n")
        return {}

    def build_arguments(self, prompt, options):
        # A user trusts the hooks once in `/hooks`. This is Codex's option for runs without a terminal.
        return ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", *options, prompt]

    def compact_and_send_prompt(self, directory, prompt):
        return self.send_prompt(directory, prompt, resume=True, options=["-c", "model_auto_compact_token_limit=50"])


class GeminiDriver(ClientDriver):
    name, program, log_directory = "gemini", "gemini", ".gemini/tmp"
    resume_arguments = ("--resume", "latest")

    def configure_client(self):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
        }
        write_file(self.home / ".gemini" / "settings.json", json.dumps(settings))
        return {
            "GEMINI_API_KEY": "mock",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def build_arguments(self, prompt, options):
        """With `-p`, Gemini CLI omits every tool that it would ask about, unless its server is allowed."""
        return super().build_arguments(prompt, [*options, "--allowed-mcp-server-names=wellkept"])

    def compact_and_send_prompt(self, directory, prompt):
        """Gemini CLI compresses after its prompt hook, so the briefing returns one turn later."""
        settings_path = self.home / ".gemini" / "settings.json"
        settings = json.loads(original_text := settings_path.read_text(encoding="utf-8"))
        settings["model"]["compressionThreshold"] = 0.0001
        write_file(settings_path, json.dumps(settings))
        self.send_prompt(directory, "Go on.", resume=True)
        write_file(settings_path, original_text)
        return self.send_prompt(directory, prompt, resume=True)


class CopilotDriver(ClientDriver):
    name, program, log_directory = "copilot", "copilot", ".copilot/session-state"
    resume_arguments = ("--continue",)

    def configure_client(self):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "mock",
        }


class OpenCodeDriver(ClientDriver):
    name, program = "opencode", "opencode"

    def configure_client(self):
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{self.model.url}/v1"}}
        settings = {"autoupdate": False, "share": "disabled", "model": "mock/mock"}
        settings["provider"] = {"mock": provider | {"models": {"mock": {}}}}
        write_file(self.home / ".config" / "opencode" / "opencode.json", json.dumps(settings))
        return {"OPENCODE_DISABLE_MODELS_FETCH": "true", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "true"}

    def build_arguments(self, prompt, options):
        return ["run", *options, prompt]
