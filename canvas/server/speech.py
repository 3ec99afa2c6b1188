"""Speech becomes text on this machine. The network is used only to download the model, once."""

import io
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

MAX_AUDIO_BYTES = 8 * 1024 * 1024
MAX_AUDIO_SECONDS = 60
MAX_HINTED_NAMES = 30
SAMPLE_RATE_HZ = 16_000
# What browsers record. Other formats, such as playlists, can make the decoder open addresses.
CONTAINERS = "matroska,webm,ogg,mp4,wav"
WEIGHTS = "model.bin"
SMALL_FILES = ["config.json", "preprocessor_config.json", "tokenizer.json", "vocabulary.*"]
# Whisper favours the words of its prompt, so the prompt addresses nobody: with "someone" in it,
# a mumbled name comes out as "someone".
PROMPTS = {
    "en": "An order about the code of the project, to tell or ask one of the agents: {}.",
    "es": "Dile que revise el código del proyecto. Los agentes son {}.",
}

Reason = Literal["no_extra", "no_model", "bad_audio", "too_long"]


class SpeechUnavailable(Exception):
    """`reason` is a key that the page translates; `detail` names the cause, in English."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class Speech:
    """A Whisper model, by hub name or folder. Its methods block: call them from a thread."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._whisper: Any = None
        self._loading = threading.Lock()

    def load(self, progress: Callable[[float], None] = lambda done: None) -> None:
        """Load the model unless it is loaded. `progress` follows its download, from 0 to 1."""
        with self._loading:
            if self._whisper is not None:
                return
            try:
                from faster_whisper import WhisperModel
            except ImportError as error:
                detail = f"Speech needs orq's `voice` extra ({error})."
                raise SpeechUnavailable("no_extra", detail) from error
            try:
                folder = _folder(self.model, progress)
                self._whisper = WhisperModel(folder, device="cpu", compute_type="int8")
            except Exception as error:  # the hub, its HTTP client and the loader share no base
                cause = str(error).strip().partition("\n")[0]
                detail = f"Cannot load the speech model {self.model} (voice.model): {cause}"
                raise SpeechUnavailable("no_model", detail) from error

    def transcribe(self, audio: bytes, language: str, names: list[str]) -> str:
        """The words in a recording; "" for silence. `names` are spellings to favour."""
        self.load()
        code = language.partition("-")[0].lower()
        segments, _ = self._whisper.transcribe(
            _samples(audio),
            language=code if code in self._whisper.supported_languages else None,
            initial_prompt=PROMPTS.get(code, "{}.").format(", ".join(names[:MAX_HINTED_NAMES])),
            vad_filter=True,  # given silence, Whisper invents words
            temperature=0,
            condition_on_previous_text=False,
        )
        return "".join(segment.text for segment in segments).strip()


def _repository(model: str) -> str:
    """Where one of faster-whisper's short names is published. Any other name is a repository."""
    from faster_whisper import available_models

    if model not in available_models():
        return model
    if model in ("turbo", "large-v3-turbo"):
        return "mobiuslabsgmbh/faster-whisper-large-v3-turbo"
    if model == "distil-large-v3.5":
        return "distil-whisper/distil-large-v3.5-ct2"
    if model.startswith("distil-"):
        return f"Systran/faster-distil-whisper-{model.removeprefix('distil-')}"
    return f"Systran/faster-whisper-{'large-v3' if model == 'large' else model}"


def _folder(model: str, progress: Callable[[float], None]) -> str:
    """The model's folder on this machine, downloaded if need be."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float = 1) -> None:
            super().update(n)
            if self.unit == "B" and self.total:
                progress(min(self.n / self.total, 1.0))

    path = Path(model).expanduser()
    if path.is_dir():
        return str(path)
    if model.startswith(("/", "~", ".")):
        raise FileNotFoundError("there is no such folder")
    repository = _repository(model)
    if isinstance(weights := try_to_load_from_cache(repository, WEIGHTS), str):
        return str(Path(weights).parent)
    progress(0.0)
    # The weights come last, so having them means having everything.
    snapshot_download(repository, allow_patterns=SMALL_FILES)
    return str(snapshot_download(repository, allow_patterns=[WEIGHTS], tqdm_class=Bar))


def _samples(audio: bytes) -> Any:
    """Mono samples. Decoding stops at the limit, since a small file can hold hours."""
    import av
    import numpy

    too_long = SpeechUnavailable("too_long", f"An order lasts {MAX_AUDIO_SECONDS} s at most.")
    if len(audio) > MAX_AUDIO_BYTES:
        raise too_long
    resampler = av.AudioResampler(format="flt", layout="mono", rate=SAMPLE_RATE_HZ)
    chunks, seconds = [numpy.zeros(0, numpy.float32)], 0.0
    try:
        with av.open(io.BytesIO(audio), "r", options={"format_whitelist": CONTAINERS}) as recording:
            for frame in recording.decode(audio=0):
                seconds += frame.samples / frame.sample_rate
                if seconds > MAX_AUDIO_SECONDS:
                    raise too_long
                chunks += [part.to_ndarray()[0] for part in resampler.resample(frame)]
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise SpeechUnavailable("bad_audio", f"Cannot read the recording: {error}") from error
    return numpy.concatenate(chunks)
