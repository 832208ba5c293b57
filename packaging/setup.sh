# shellcheck shell=sh
# Sourced by run, check and bench, which set $root. Each step does nothing once it is done.

venv="${root:?}/.venv"
python_version=$(cat "$root/.python-version")

# Debian and Ubuntu only. Elsewhere, and without the right to install, it names what is missing.
system_packages() {
    [ "$(uname)" = Linux ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Tiller needs your distribution's equivalents of: $*" >&2
        return 0
    fi
    missing=""
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing$missing" >&2
    as_root=""
    [ "$(id -u)" -eq 0 ] || as_root=sudo
    # shellcheck disable=SC2086
    { $as_root apt-get update -qq &&
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing; } >&2 </dev/null ||
        echo "Could not install$missing. Parts of Tiller may not work without them." >&2
}

find_uv() {
    uv="$root/.tools/bin/uv"
    if [ -x "$uv" ]; then
        return 0
    elif uv --version >/dev/null 2>&1; then
        uv=uv
        return 0
    fi
    python3 -c 'import ensurepip' 2>/dev/null || system_packages python3-venv
    python3 -m venv "$root/.tools" >&2
    "$root/.tools/bin/pip" install --quiet uv >&2
}

# make_venv FOLDER VERSION. A system's own Python may link an old SQLite, or be built for one macOS
# alone, so it is uv's build, or conda-forge's on a Linux that has micromamba.
make_venv() {
    find_uv
    if [ "$(uname)" = Linux ] && command -v micromamba >/dev/null; then
        prefix="$HOME/.cache/tiller-python/$2"
        [ -x "$prefix/bin/python" ] || micromamba create --yes --quiet --prefix "$prefix" \
            --channel conda-forge "python=$2" 'libsqlite>=3.50' >&2
        "$uv" venv --quiet --clear --no-project --python "$prefix/bin/python" "$1"
    else
        "$uv" venv --quiet --clear --no-project --managed-python --python "$2" "$1"
    fi
}

# Install Tiller and the pinned packages of packaging/$1.txt into $venv.
python_packages() {
    stamp="$venv/.installed-$1"
    wanted="$root $python_version $(cat "$root/pyproject.toml" "$root/packaging/$1.txt" | cksum)"
    [ -x "$venv/bin/tiller" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return 0

    system_packages git ripgrep bubblewrap libopenblas0-pthread fonts-dejavu-core \
        libdbus-1-3 libegl1 libfontconfig1 libgl1 libxkbcommon-x11-0 libxcb-cursor0 \
        libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
    find_uv
    echo "Installing Tiller's Python packages" >&2
    case $("$venv/bin/python" --version 2>/dev/null) in
    "Python $python_version."*) ;;
    *) make_venv "$venv" "$python_version" ;;
    esac
    "$uv" pip install --quiet --compile-bytecode --python "$venv" \
        --requirements "$root/packaging/$1.txt" --editable "$root"
    echo "$wanted" >"$stamp"
}

# The real agents run only in a network namespace, which is Linux's. Without them their tests skip.
real_agents() {
    agents="${TILLER_AGENTS_DIR:-$HOME/.cache/tiller-agents}"
    peers="${TILLER_PEERS_DIR:-$HOME/.cache/tiller-peers}"
    [ "$(uname)" = Linux ] || return 0
    system_packages iproute2 util-linux
    if [ ! -e "$agents/node_modules/.bin/opencode" ] || [ ! -e "$agents/node_modules/.bin/copilot" ]; then
        if ! command -v micromamba >/dev/null; then
            echo "Install micromamba to test against the real agents too." >&2
            return 0
        fi
        sh "$root/tests/kit/install.sh" "$agents" >&2
    fi
    [ -e "$peers/node_modules/.bin/acpx" ] ||
        PATH="$agents/node/bin:$PATH" npm install --no-audit --no-fund --prefix "$peers" acpx@0.19.1 >&2
}

# The browser's tests drive the installed Chrome or Chromium. Without one they skip.
test_browser() {
    command -v google-chrome >/dev/null || system_packages chromium
}
