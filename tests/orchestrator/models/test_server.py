import json

import pytest

from orchestrator.errors import BadInput
from orchestrator.models.server import server_of

KEY = {"ANTHROPIC_API_KEY": "dummy-key"}


def test_no_credentials_is_refused_with_the_three_ways_out(tmp_path):
    with pytest.raises(BadInput, match=r"ANTHROPIC_API_KEY.*ANTHROPIC_BASE_URL.*orq demo"):
        server_of({"HOME": str(tmp_path), "ANTHROPIC_API_KEY": " "})


def test_the_setting_outranks_the_variable_and_a_key_is_trimmed():
    env = {"ANTHROPIC_AUTH_TOKEN": "dummy\n", "ANTHROPIC_BASE_URL": "http://a.invalid"}
    server = server_of(env, "http://b.invalid/")
    assert (server.url, server.key) == ("http://b.invalid", "dummy")


def test_a_password_in_the_address_is_sent_as_a_header_and_never_shown():
    server = server_of(KEY, "http://me:secret@a.invalid")
    assert server.headers == (("Authorization", "Basic bWU6c2VjcmV0"),)
    assert repr(server) == "Server('http://a.invalid')"


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("ANTHROPIC_BASE_URL", "localhost:8080", "must look like http://"),
        ("ANTHROPIC_BASE_URL", "http://host:port", "must look like http://"),
        ("ANTHROPIC_API_KEY", "two\nlines", "line break"),
        ("ANTHROPIC_CUSTOM_HEADERS", "a b: c", "Name: value"),
        ("HTTPS_PROXY", "socks5://proxy.invalid", "The proxy"),
    ],
)
def test_a_wrong_variable_is_refused_at_once(variable, value, cause):
    with pytest.raises(BadInput, match=cause):
        server_of(KEY | {variable: value})


def test_loopback_and_no_proxy_hosts_skip_the_proxy():
    env = KEY | {"ALL_PROXY": "proxy.invalid:3128", "no_proxy": ".near.invalid"}
    hosts = ("far.invalid", "a.near.invalid", "localhost:1")
    proxies = [server_of(env, f"http://{host}").proxy for host in hosts]
    assert proxies == ["http://proxy.invalid:3128", "", ""]


def test_a_login_on_disk_goes_to_anthropic_and_not_to_another_address(tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/default.json").write_text('{"authentication": {"type": "user_oauth"}}')
    env = {"ANTHROPIC_CONFIG_DIR": str(tmp_path)}
    assert server_of(env).profile
    assert not server_of(env, "http://a.invalid").profile
    assert not server_of(env, "https://api.anthropic.com.a.invalid").profile
    with pytest.raises(BadInput, match=r"absent\.json"):
        server_of(env | {"ANTHROPIC_PROFILE": "absent"})


def test_variables_fill_what_a_profile_leaves_unset_and_can_stand_for_one(tmp_path):
    (tmp_path / "configs").mkdir()
    own = {"organization_id": "own", "authentication": {"type": "oidc_federation"}}
    (tmp_path / "configs/ci.json").write_text(json.dumps(own))
    env = {
        "ANTHROPIC_CONFIG_DIR": str(tmp_path),
        "ANTHROPIC_ORGANIZATION_ID": "org",
        "ANTHROPIC_WORKSPACE_ID": "space",
        "ANTHROPIC_FEDERATION_RULE_ID": "rule",
        "ANTHROPIC_IDENTITY_TOKEN_FILE": "/token",
    }
    for name, owner in (("ci", "own"), ("", "org")):
        profile = json.loads(server_of(env | {"ANTHROPIC_PROFILE": name}).profile)
        assert (profile["organization_id"], profile["workspace_id"]) == (owner, "space")
        assert profile["authentication"]["federation_rule_id"] == "rule"
        assert profile["authentication"]["identity_token"] == {"source": "file", "path": "/token"}
