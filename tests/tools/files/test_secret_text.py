import json
import time

import pytest

from tools.files.secret_text import spans, without_secrets

KEY = "-----BEGIN PRIVATE KEY-----\n«MIIEvQIBADAN\nhkiG9w0BAQ==»\n-----END PRIVATE KEY-----\n"
# Each secret value is between « and ».
FILES = [
    (".npmrc", "ignore-scripts=true\nalways-auth=true\n//r.example/:_authToken=${NPM_TOKEN}\n"),
    (
        ".npmrc",
        'ignore-scripts=true\n//r.example/npm/:_authToken=«made-up»\n_auth = "«bWU6cHc=»"\n',
    ),
    (".env", "PORT=3000\nAPP=My App\nURL=http://localhost:8080/v1\nMODULE=app.settings.dev\n"),
    (".env", "DB_PASSWORD=postgres\nAPI_KEY=\nTOKEN_TTL=3600\nKEY_FILE=./a.pem\nHOST=10.0.0.1\n"),
    (
        ".env",
        "export DB_PASSWORD=«hunter2» # mine\n# OLD_TOKEN='«two words»'\nSTRIPE=«ab12cd34ef56»\n",
    ),
    (
        ".env",
        "DB=postgres://me:«pw-1»@db/app\nHOOK=https://h.example/T0/«aB3dE5gH7jK9mN1pQ3sT5v»\n",
    ),
    (".netrc", "machine a.example login me password «pw»\n"),
    (".yarnrc", 'registry "https://r.example"\n"//r.example/:_authToken" "«made-up»"\n'),
    (".condarc", "channels:\n  - https://c.example/t/«made-up»/mine\n"),
    ("config", 'BUNDLE_JOBS: "4"\nBUNDLE_GEMS__EXAMPLE__COM: "«me:pw»"\n'),
    ("gradle.properties", "org.gradle.jvmargs=-Xmx2048m\nsmtppass=«pw»\nnexus=«ab12cd34ef»\n"),
    (".gitconfig", '[url "https://«made-up-1»@git.example/"]\n insteadOf = git@git.example:\n'),
    (".pgpass", "db:5432:*:me:«pw»\n"),
    (".git-credentials", "https://me:«pw»@git.example\n"),
    ("a.pem", KEY),
    (
        "a.pem",
        "-----BEGIN CERTIFICATE-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END CERTIFICATE-----",
    ),
    ("master.key", "«0123abcd»\n"),
    ("credentials.json", json.dumps({"type": "user", "refreshToken": "«r»"}, ensure_ascii=False)),
    ("a.tfstate", '{"version": 4, "resources": [{"name": "db", "password": "«a\\"b»"}]}'),
    ("secrets.yaml", "db:\n  anything: «pw»\n  port: 5432\n  text: |\n    «one\n    two»\n"),
    ("settings.xml", "<server><username>me</username><password>«pw»</password></server>"),
    (".gitconfig", '[credential]\n helper = "!f() { echo password=«pw»; }; f"\n'),
    (".gitconfig", "[user]\n email = 12345678+ada@users.noreply.example\n name = Ada\n"),
]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(("name", "marked"), FILES)
def test_only_the_secret_values_are_found(name, marked, saved):
    marked = saved(marked)
    text = marked.replace("«", "").replace("»", "")
    expected = [piece.partition("»")[0] for piece in marked.split("«")[1:]]
    assert [text[start:end] for start, end in spans(name, text)] == expected


def test_a_key_within_json_leaves_the_json_whole():
    text = json.dumps({"private_key": KEY, "project": "shop"})
    assert json.loads(without_secrets("credentials.json", text)) == {
        "private_key": "",
        "project": "shop",
    }


@pytest.mark.parametrize(
    "piece", ["a", "a=", 'key="', "<a>", "://a:", "-----BEGIN A-----", "a1/", "a."]
)
def test_no_text_takes_time_out_of_proportion(piece):
    def cost(count):
        start = time.process_time()
        spans(".env", piece * count)
        return time.process_time() - start

    assert cost(40_000) < 30 * cost(4_000) + 0.1
