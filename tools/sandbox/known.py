"""What the usual tools keep in a home folder, by its usual name there. Nothing else is shown."""

# Read-only. Whatever PATH leads to is shown as well.
TOOLCHAINS = (
    *(".pyenv", ".local/bin", ".local/lib", ".local/pipx", ".local/share/pipx", ".rye"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pypoetry"),
    *(".conda/envs", ".pixi/bin", ".pixi/envs", "miniconda3", "anaconda3", "miniforge3"),
    *(".nvm", ".volta", ".nodenv", ".fnm", ".local/share/fnm", ".bun/bin", ".deno/bin"),
    *(".rustup", ".cargo/bin", "go/bin", ".goenv", ".sdkman", ".jdks", ".jenv", ".gradle/jdks"),
    *(".asdf", ".local/share/mise", ".rbenv", ".rvm", ".ghcup", ".opam", ".linuxbrew"),
    *(".nix-profile", ".cache/ms-playwright", ".cache/puppeteer", ".cache/Cypress"),
)
PARTS_OF_AN_INSTALLATION = ("lib", "libexec", "pyvenv.cfg", "conda-meta")
# Commands read the user's, and write to a layer of their own.
CACHES = (
    *(".cache/pip", ".cache/uv", ".cache/pypoetry", ".cache/pre-commit"),
    *(".local/share/virtualenvs", ".virtualenvs", ".local/share/hatch"),
    *(".npm/_cacache", ".npm/_npx", ".cache/node", ".cache/node-gyp", ".cache/deno"),
    *(".local/share/pnpm/store", ".cache/pnpm", ".cache/yarn", ".yarn/berry", ".bun/install"),
    *(".cargo/registry", ".cargo/git", "go/pkg/mod", ".cache/go-build"),
    *(".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper", ".ivy2/cache"),
    *(".cache/coursier", ".cache/ccache", ".nuget/packages", ".local/share/gem"),
)
# Their tools can build from them without writing there.
READABLE_CACHES = (".cargo/registry", ".cargo/git", "go/pkg/mod", ".m2/repository")
# Copied, less their tokens.
SETTINGS = (
    *(".gitconfig", ".config/git/config", ".config/git/ignore", ".config/git/attributes"),
    *(".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".condarc"),
    *(".config/pypoetry/config.toml", ".python-version", ".config/ruff/ruff.toml"),
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".config/pnpm/config.yaml"),
    *(".bunfig.toml", ".nvmrc", ".node-version", ".editorconfig"),
    *(".cargo/config.toml", ".cargo/config", ".cargo/env", ".rustfmt.toml", ".config/go/env"),
    *(".m2/settings.xml", ".m2/toolchains.xml", ".gradle/gradle.properties"),
    *(".tool-versions", ".asdfrc", ".config/mise/config.toml", ".gemrc", ".bundle/config"),
)
# Settings that lie within a toolchain, and may hold a token.
WITHIN_A_TOOLCHAIN = ("etc/npmrc", ".npmrc", ".condarc", "pip.conf", "conf/settings.xml")
MOVED_BY = {
    ".cache": ("XDG_CACHE_HOME",),
    ".config": ("XDG_CONFIG_HOME",),
    ".local/share": ("XDG_DATA_HOME",),
    ".local/state": ("XDG_STATE_HOME",),
    ".cache/pip": ("PIP_CACHE_DIR",),
    ".cache/uv": ("UV_CACHE_DIR",),
    ".cache/pypoetry": ("POETRY_CACHE_DIR",),
    ".cache/pre-commit": ("PRE_COMMIT_HOME",),
    ".cache/yarn": ("YARN_CACHE_FOLDER",),
    ".cache/go-build": ("GOCACHE",),
    ".npm": ("npm_config_cache", "NPM_CONFIG_CACHE"),
    ".cargo": ("CARGO_HOME",),
    ".cargo-target": ("CARGO_TARGET_DIR",),
    ".gradle": ("GRADLE_USER_HOME",),
    "go": ("GOPATH",),
    "go/pkg/mod": ("GOMODCACHE",),
}
# Each names files or folders that a toolchain reads.
SOURCE_VARIABLES = ("PYTHONPATH", "NODE_PATH", "CLASSPATH", "PERL5LIB")  # may name other projects
VARIABLES = (
    *(
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "PYENV_ROOT",
        "UV_PYTHON_INSTALL_DIR",
        "NVM_DIR",
        "VOLTA_HOME",
    ),
    *("RUSTUP_HOME", "GOROOT", "JAVA_HOME", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "ANDROID_HOME"),
    *("DOTNET_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "GEM_HOME", "PLAYWRIGHT_BROWSERS_PATH"),
    *SOURCE_VARIABLES,
    *("LD_LIBRARY_PATH", "LIBRARY_PATH"),
    *("CPATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "PIP_FIND_LINKS"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
)
# Each names a file of settings, which may hold a token.
SETTINGS_VARIABLES = (
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "PIP_CONFIG_FILE", "UV_CONFIG_FILE"),
    *("NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "RIPGREP_CONFIG_PATH"),
)
