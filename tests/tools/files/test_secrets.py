import pytest
from pathspec import GitIgnoreSpec

from tools.files.secrets import (
    MASK,
    SECRET_FILES,
    holds_secret,
    is_secret_file,
    is_secret_name,
    mask,
    secret_values,
)


def test_variables_are_told_apart_by_the_words_of_their_names():
    secret = "ANTHROPIC_API_KEY GH_TOKEN PGPASSWORD MYSQL_PWD db_pass SENTRY_DSN SSH_AUTH_SOCK"
    plain = "PATH PWD OLDPWD GIT_AUTHOR_NAME MAX_TOKENS TOKENIZERS_PARALLELISM GIT_CONFIG_KEY_0"
    assert [name for name in f"{secret} {plain}".split() if is_secret_name(name)] == secret.split()


@pytest.mark.parametrize(
    "value", ["", "1", "true", "dummy", "postgres", "test-key", "not-needed", "/run/agent.12"]
)
def test_ordinary_values_are_not_masked(value):
    assert secret_values({"API_KEY": value}) == ()


@pytest.mark.parametrize(
    ("name", "value", "shown", "masked"),
    [
        ("API_KEY", "FAKE-KEY-123456\n", "k=FAKE-KEY-123456;", f"k={MASK};"),
        ("AWS_SECRET", "/K7MDENG/bPxRfiCYFAKE", "/K7MDENG/bPxRfiCYFAKE", MASK),
        ("DB_URL", "pg://u:s3cr%40t-pw@db/x", "u:s3cr%40t-pw@db s3cr@t-pw", f"u:{MASK}@db {MASK}"),
        ("TLS_KEY", f"-----A\n{'Ab1' * 20}\n-----B", f"f:2: {'Ab1' * 20}", f"f:2: {MASK}"),
        ("AUTH", "Bearer FAKE-123456", "t=FAKE-123456", f"t={MASK}"),
    ],
)
def test_keys_and_passwords_are_masked_in_the_forms_that_they_appear(name, value, shown, masked):
    assert mask(shown, secret_values({name: value})) == masked


def test_settings_about_a_credential_are_not_masked():
    assert secret_values({"AUTH_URL": "http://localhost:3000", "KEY_NAME": "deploy-2027"}) == ()


def test_a_secret_that_starts_another_leaves_none_of_it_showing():
    secrets = secret_values({"A_KEY": "FAKE-1234", "B_KEY": "FAKE-1234-5678"})
    assert mask("FAKE-1234-5678", secrets) == MASK


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_secret_is_found_in_a_file_of_any_encoding_that_can_be_edited(encoding):
    assert holds_secret("k=FAKE-1234".encode(encoding), ("FAKE-1234",))
    assert not holds_secret("k=FAKE-1235".encode(encoding), ("FAKE-1234",))


def test_secret_files_are_known_by_name_and_the_patterns_agree():
    secret = [".env", "a/.ENV.local", "prod.env", "k/id_rsa", "tls.PEM", "h/.aws/credentials"]
    plain = [".env.example", "id_rsa.pub", "env.py", "keys.py", "credentials", "id_rsa_test.py"]
    spec = GitIgnoreSpec.from_lines(SECRET_FILES)
    assert [path for path in secret + plain if is_secret_file(path)] == secret
    assert [path for path in secret + plain if spec.match_file(path.lower())] == secret
    assert not is_secret_file(".env/lib/site.py")
