"""Speech to text, with a real Whisper model and a synthetic voice."""

import hashlib
import io
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
from harness import TOOLS, needs, scrubbed

from canvas.speech import MAX_AUDIO_BYTES, MAX_AUDIO_SECONDS, Speech, SpeechUnavailable

from .speaking import say

MODEL = TOOLS / "whisper-base"


@pytest.fixture(scope="module")
def speech():
    needs(MODEL / "model.bin")
    return Speech(str(MODEL))


def webm(frames):
    """Opus in WebM, as a browser records."""
    data = io.BytesIO()
    with av.open(data, "w", format="webm") as recording:
        stream = recording.add_stream("libopus", rate=48_000, layout="mono")
        for frame in [*frames, None]:
            recording.mux(stream.encode(frame))
    return data.getvalue()


def silence(seconds):
    frame = av.AudioFrame(format="s16", layout="mono", samples=48_000 * seconds)
    frame.planes[0].update(bytes(frame.planes[0].buffer_size))
    frame.sample_rate = 48_000
    return webm([frame])


def refusal(action, *arguments):
    with pytest.raises(SpeechUnavailable) as raised:
        action(*arguments)
    return raised.value


@pytest.mark.parametrize(
    ("language", "text"),
    [("en-GB", "Ask Bruno to write the report."), ("es", "Dile a Bruno que revise el código.")],
)
def test_a_recording_becomes_its_words(speech, tmp_path, language, text):
    needs("espeak-ng", "sox")
    with av.open(say(text, language[:2], tmp_path / "order.wav")) as voice:
        audio = webm(voice.decode(audio=0))
    assert speech.transcribe(audio, language, ["Ana", "Bruno"]).replace(",", "") == text


def test_silence_has_no_words(speech):
    assert speech.transcribe(silence(2), "en", ["Ana"]) == ""


@pytest.mark.parametrize("audio", [b"", b"not sound", b"\x1a\x45\xdf\xa3" + bytes(40)])
def test_what_is_not_a_recording_is_refused(speech, audio):
    assert refusal(speech.transcribe, audio, "en", []).reason == "bad_audio"


def test_a_recording_is_limited_by_its_size_and_by_its_length(speech):
    for audio in (bytes(MAX_AUDIO_BYTES + 1), silence(MAX_AUDIO_SECONDS + 1)):
        assert refusal(speech.transcribe, audio, "en", []).reason == "too_long"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    error = refusal(Speech("small").load)
    assert error.reason == "no_extra"
    assert "`voice` extra" in error.detail


@pytest.mark.parametrize("folder", ["", "missing"])
def test_a_folder_without_a_model_is_named(tmp_path, folder):
    error = refusal(Speech(str(tmp_path / folder)).load)
    assert error.reason == "no_model"
    assert str(tmp_path / folder) in error.detail


class Hub(BaseHTTPRequestHandler):
    """As much of a model hub as one download needs. It serves the test model as `small`."""

    COMMIT = "c" * 40

    def do_HEAD(self):
        self.server.asked.append(self.path)
        if "Systran/faster-whisper-small/" not in f"{self.path}/":
            self.send_error(404)
            return b""
        if "/resolve/" in self.path:
            body = (MODEL / self.path.rpartition("/")[2]).read_bytes()
        elif "/tree/" in self.path:
            body = json.dumps([self.entry(file) for file in MODEL.iterdir()]).encode()
        else:
            files = [{"rfilename": file.name} for file in MODEL.iterdir()]
            body = json.dumps({"id": "small", "sha": self.COMMIT, "siblings": files}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", self.COMMIT)
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def entry(self, file):
        oid = hashlib.sha1(file.name.encode()).hexdigest()
        return {"type": "file", "path": file.name, "size": file.stat().st_size, "oid": oid}


# The hub's client reads its address on import, so this runs in a process of its own.
DOWNLOAD = """
import json
from canvas.speech import Speech, SpeechUnavailable
first, again = [], []
try:
    Speech("nobody/nothing").load()
except SpeechUnavailable as error:
    reason = error.reason
Speech("small").load(first.append)
Speech("small").load(again.append)
print(json.dumps([reason, first, again]))
"""


def test_a_model_named_on_the_hub_is_downloaded_once_with_progress(tmp_path):
    needs(MODEL / "model.bin")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.asked = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = scrubbed(tmp_path) | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        done = subprocess.run([sys.executable, "-c", DOWNLOAD], env=env, capture_output=True)
        hub.shutdown()
    assert done.returncode == 0, done.stderr.decode()
    reason, first, again = json.loads(done.stdout)
    assert reason == "no_model"
    assert first == sorted(first)
    assert first[0] == 0 < first[len(first) // 2] < first[-1] == 1
    assert again == []
    assert hub.asked[-1].endswith("model.bin")
