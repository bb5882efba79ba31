"""Loads the models on threads of their own, so that a slow or missing network delays no save."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from wellkept.embedding.classifier import Classifier
from wellkept.embedding.encoder import Encoder
from wellkept.embedding.judge import Judge
from wellkept.embedding.model_files import JUDGE_MODEL, ModelFiles, fetch_model, find_model, get_base_model_name
from wellkept.text.markdown import format_preview

_RETRY_SECONDS = 60
_POLL_SECONDS = 0.05

# Stores opened in one process share the models.
_load_encoder = lru_cache(maxsize=1)(Encoder)
_load_classifier = lru_cache(maxsize=1)(Classifier)
_load_judge = lru_cache(maxsize=1)(Judge)


class ModelLoader[Model]:
    def __init__(self, name: str, download_timeout: float, role: str, load: Callable[[ModelFiles], Model]) -> None:
        """Callers wait for a download until `download_timeout` seconds after its start. With 0, none is started."""
        self.name = name
        self.error_message = f"the {role} is still being fetched"
        self._role = role
        self._load = load
        self._download_timeout = download_timeout
        self._model: Model | None = None
        self._has_files = False
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._start_time = 0.0
        self._is_downloading = False

    @property
    def is_ready(self) -> bool:
        return self._model is not None

    def start(self) -> threading.Thread:
        """Begin loading, unless that is done, in progress, or failed less than _RETRY_SECONDS ago."""
        with self._lock:
            has_failed = self._model is None and self._thread is not None and not self._thread.is_alive()
            if self._thread is None or (has_failed and time.monotonic() - self._start_time > _RETRY_SECONDS):
                self._is_downloading = find_model(self.name) is None
                self._start_time = time.monotonic()
                self._thread = threading.Thread(target=self._fetch_and_load, name="wellkept-model", daemon=True)
                self._thread.start()
            return self._thread

    def get_model(self) -> Model | None:
        """Return the model, or None with the reason in `error_message`."""
        if self._model is None:
            thread = self.start()
            timeout = max(0, self._start_time + self._download_timeout - time.monotonic())
            thread.join(timeout if self._is_downloading and self._download_timeout else None)
        return self._model

    def check_files(self) -> str | None:
        """Fetch the model if it is missing. Return why it cannot be used now, or None if it probably can."""
        if self._thread is None and (self._has_files or find_model(self.name)):
            self._has_files = True
            return None
        is_loading = self._thread is not None and self._thread.is_alive() and not self._is_downloading
        return None if is_loading or self.get_model() else self.error_message

    def close(self) -> None:
        # The runtime aborts the process if the interpreter exits while it is loading.
        while self._thread and self._thread.is_alive() and not self._is_downloading:
            self._thread.join(_POLL_SECONDS)

    def _fetch_and_load(self) -> None:
        if self._is_downloading and not self._download_timeout:
            self.error_message = f"the {self._role} is not on this machine (run `wellkept setup`)"
            return
        try:
            files = find_model(self.name) or fetch_model(self.name)
        except Exception as error:  # noqa: BLE001 (the top of a thread; the hub client's errors share no base)
            cause = format_preview(str(error)) or type(error).__name__
            self.error_message = f"the {self._role} {self.name} could not be fetched ({cause})"
            return
        was_downloaded, self._is_downloading = self._is_downloading, False
        try:
            self._model = self._load(files)
        except Exception:  # noqa: BLE001 (likewise for the runtime and the tokenizer)
            self.error_message = f"the {self._role} is damaged (delete {files.tokenizer.parent} to fetch it again)"
        if was_downloaded and self.name != JUDGE_MODEL and find_model(JUDGE_MODEL) is None:
            # The first use fetches every model, since hooks and machines without a network cannot later.
            self._is_downloading = True
            with suppress(Exception):  # The judge's own loader retries, and reports the cause.
                fetch_model(JUDGE_MODEL)
            self._is_downloading = False


class EncoderLoader(ModelLoader[Encoder]):
    def __init__(self, name: str, download_timeout: float, threads: int | None = None) -> None:
        super().__init__(name, download_timeout, "embedding model", lambda files: _load_encoder(files, threads or 1))

    def get_encoder(self) -> Encoder | None:
        return self.get_model()


class ClassifierLoader(ModelLoader[Classifier]):
    def __init__(self, encoder_name: str, download_timeout: float, threads: int | None = None) -> None:
        """The classifier runs on the base model, even if `encoder_name` is another model."""
        name = get_base_model_name(encoder_name)
        super().__init__(
            name, download_timeout, "classifier's model", lambda files: _load_classifier(files, threads or 1)
        )


class JudgeLoader(ModelLoader[Judge]):
    def __init__(self, download_timeout: float, threads: int | None = None) -> None:
        super().__init__(JUDGE_MODEL, download_timeout, "judge's model", lambda files: _load_judge(files, threads or 1))


def create_loaders(
    encoder_name: str, download_timeout: float, threads: int | None = None
) -> tuple[EncoderLoader, ClassifierLoader, JudgeLoader]:
    return (
        EncoderLoader(encoder_name, download_timeout, threads),
        ClassifierLoader(encoder_name, download_timeout, threads),
        JudgeLoader(download_timeout, threads),
    )
