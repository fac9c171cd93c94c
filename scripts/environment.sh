# The other scripts source this file. It moves to the project's folder, and defines how to make a virtualenv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# environment DIR PIP_ARGUMENT...: make a virtualenv, and install into it if anything has changed.
environment() {
    local folder=$1 python=${PYTHON:-python3} wanted
    shift
    wanted="$PWD $* $(cksum < pyproject.toml)"
    [ "$(cat "$folder/installed" 2>/dev/null)" = "$wanted" ] && return
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "This needs Python 3.11 or later. Name one with PYTHON=/path/to/python." >&2
        exit 1
    fi
    echo "Installing into $folder" >&2
    "$python" -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
    echo "$wanted" > "$folder/installed"
}

# Make .venv, which has what the tests and the linters need.
development() {
    environment .venv --editable '.[spark,test,lint]'
}

TORCH='torch==2.13.0'
# crowd-kit needs pandas<3, and depends on torch.
CROWD_KIT=('crowd-kit==1.4.2' 'pandas<3' 'sentence-transformers' "$TORCH")
