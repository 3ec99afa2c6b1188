"""Hooks for Schemathesis, which runs them in its own Python. See test_generated.py.

Three cases in four get the names of things that exist, so that they reach past the first refusal.
"""

import json
import os
import subprocess
import zlib

import schemathesis

REAL = json.loads(os.environ["REAL_NAMES"])  # by path, and under "" for every path


@schemathesis.hook
def before_call(context, case, kwargs):
    parts = [p for p in (case.body, case.query, case.path_parameters) if isinstance(p, dict)]
    luck = zlib.crc32(ascii(parts).encode()) % 4
    real = REAL[""] | REAL.get(case.path, {})
    is_valid = case.meta.generation.mode.is_positive
    for part in parts if luck else ():
        for name, value in real.items():
            if name in part and (is_valid or (isinstance(part[name], str) and part[name])):
                part[name] = value if is_valid or isinstance(value, str) else part[name]
    if is_valid and luck > 1:  # and half of all lose the options that rule each other out
        given = case.body if isinstance(case.body, dict) else case.query or {}
        for name in set(given).intersection(REAL["options"]).difference(real):
            del given[name]
        given.update(REAL.get(case.path, {}))
        if "env" in given or "settings" in given:
            given["env"] = real["env"]


@schemathesis.hook
def after_call(context, case, response):
    if case.path == "/shutdown" and response.status_code == 200:
        subprocess.run(["orq", "daemon", "restart", "--now"], check=True, capture_output=True)
