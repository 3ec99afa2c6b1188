"""A synthetic voice for Chromium's fake microphone, and a hub for the speech model."""

import base64
import hashlib
import json
import subprocess
from http.server import BaseHTTPRequestHandler

from harness import TOOLS

MODEL = TOOLS / "whisper-base"
VOICES = {"en": "en-us", "es": "es-419"}
# A busy machine drops pieces of a recording, which changes the words. So the page's own recordings
# are kept, to be looked at, and the speech model gets the file that the microphone played.
HEAR_EXACTLY = """(sound) => {
    const [post, bytes] = [fetch, Uint8Array.from(atob(sound), (letter) => letter.charCodeAt(0))];
    window.fetch = (url, options) => {
        if (!(options.body instanceof Blob && options.body.size)) return post(url, options);
        window.recorded = options.body;
        return post(url, { ...options, body: new Blob([bytes]) });
    };
}"""


def say(text, language, path):
    """Write `text` to `path` as a 48 kHz mono wav, with a little silence around it."""
    speak = ["espeak-ng", "-v", VOICES[language], "-s", "140", "--stdout", "--stdin"]
    voice = subprocess.run(speak, input=text.encode(), capture_output=True, check=True).stdout
    convert = ["sox", "-R", "-v", "0.8", "-t", "wav", "-", "-r", "48000", "-c", "1", str(path)]
    subprocess.run([*convert, "pad", "0.5", "0.5"], input=voice, capture_output=True, check=True)
    return path


def hear_exactly(page, path):
    page.evaluate(HEAR_EXACTLY, base64.b64encode(path.read_bytes()).decode())


def recorded(page):
    """What the page would have sent to the speech model."""
    return bytes(page.evaluate("async () => [...new Uint8Array(await recorded.arrayBuffer())]"))


class Hub(BaseHTTPRequestHandler):
    """As much of a model hub as one download needs. It serves the test model as `small`."""

    COMMIT = "c" * 40

    def do_HEAD(self):
        self.server.asked.append(self.path)
        if self.server.broken or "Systran/faster-whisper-small/" not in f"{self.path}/":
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
        body = self.do_HEAD()
        self.wfile.write(body[: len(body) // 2])
        if self.path.endswith("model.bin"):
            self.server.second_half.wait()
            if self.server.broken:
                return
        self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass

    def entry(self, file):
        oid = hashlib.sha1(file.name.encode()).hexdigest()
        return {"type": "file", "path": file.name, "size": file.stat().st_size, "oid": oid}
