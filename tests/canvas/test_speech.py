"""What speech refuses. Spoken orders are tested in the browser, in test_canvas_questions.py."""

import io
import sys
import wave

import pytest
from harness import needs
from speaking import MODEL

from canvas.server.speech import MAX_AUDIO_BYTES, MAX_AUDIO_SECONDS, Speech, SpeechUnavailable


@pytest.fixture(scope="module")
def speech():
    pytest.importorskip("faster_whisper")
    needs(MODEL / "model.bin")
    return Speech(str(MODEL))


def silence(seconds):
    data = io.BytesIO()
    with wave.open(data, "wb") as recording:
        recording.setparams((1, 2, 8000, 0, "NONE", ""))
        recording.writeframes(bytes(2 * 8000 * seconds))
    return data.getvalue()


def refusal(action, *arguments):
    with pytest.raises(SpeechUnavailable) as raised:
        action(*arguments)
    return raised.value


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
    pytest.importorskip("faster_whisper")
    error = refusal(Speech(str(tmp_path / folder)).load)
    assert error.reason == "no_model"
    assert str(tmp_path / folder) in error.detail
