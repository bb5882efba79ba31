"""Runs the command in a process that is forked with its imports and models loaded, which is most of its time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

# The interpreter or a library reads these once, at its start.
_STARTUP_PREFIXES = ("HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "LANG", "LC_", "PYTHON", "TZ")
_STREAM_NAMES = ("stdin", "stdout", "stderr")


def _select_startup_variables(environment):
    return {name: value for name, value in environment.items() if name.startswith(_STARTUP_PREFIXES)}


os.environ["HF_HUB_CACHE"] = HF_HUB_CACHE  # As in tests that replace the home directory.
_INITIAL_VARIABLES = _select_startup_variables(os.environ)


def can_fork(environment):
    return sys.platform == "linux" and _select_startup_variables(environment) == _INITIAL_VARIABLES


def start_fork_server():
    """Call this before a test changes the environment or the working directory, which the server inherits."""
    if sys.platform == "linux":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["pytest", __name__, "tests.support.preloaded_command"])
        forkserver.ensure_running()


def run_forked(arguments, stdin, environment, cwd):
    """As `subprocess.run` of the command with `capture_output`."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in _STREAM_NAMES]
        paths[0].write_bytes(stdin)
        process = _start_process(arguments, environment, cwd, paths)
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, paths[1].read_bytes(), paths[2].read_bytes())


class ForkedProcess:
    """As `subprocess.Popen` of the command, with standard output on a text pipe and standard error in `log_path`."""

    def __init__(self, arguments, environment, log_path):
        pipe_path = log_path.with_name("stdout")
        os.mkfifo(pipe_path)
        self._process = _start_process(arguments, environment, None, [os.devnull, pipe_path, log_path])
        self.terminate, self.kill = self._process.terminate, self._process.kill
        self.stdout = pipe_path.open(encoding="utf-8")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.wait()

    def send_signal(self, signal_number):
        os.kill(self._process.pid, signal_number)

    def wait(self):
        self._process.join()
        return self._process.exitcode


def _start_process(arguments, environment, cwd, paths):
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=_run_command, args=(arguments, environment, cwd or Path.cwd(), paths))
    process.start()
    return process


def _run_command(arguments, environment, cwd, paths):
    from wellkept.__main__ import __file__ as main_path
    from wellkept.__main__ import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(paths):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT if descriptor else os.O_RDONLY), descriptor)
        stream = os.fdopen(descriptor, "w" if descriptor else "r", encoding="utf-8", closefd=False)
        for name in (_STREAM_NAMES[descriptor], f"__{_STREAM_NAMES[descriptor]}__"):
            setattr(sys, name, stream)
    sys.argv = [main_path, *arguments]
    main()
