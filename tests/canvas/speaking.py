"""A synthetic voice for Chromium's fake microphone."""

import subprocess

VOICES = {"en": "en-us", "es": "es-419"}


def say(text, language, path):
    """Write `text` to `path` as a 48 kHz mono wav, with a little silence around it."""
    speak = ["espeak-ng", "-v", VOICES[language], "-s", "140", "--stdout", "--stdin"]
    voice = subprocess.run(speak, input=text.encode(), capture_output=True, check=True).stdout
    convert = ["sox", "-R", "-v", "0.8", "-t", "wav", "-", "-r", "48000", "-c", "1", str(path)]
    subprocess.run([*convert, "pad", "0.5", "0.5"], input=voice, capture_output=True, check=True)
    return path
