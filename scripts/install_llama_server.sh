#!/bin/sh
# Make LINK point to llama.cpp's server, for the tests. Usage: install_llama_server.sh LINK
set -eu

link=$1
if found=$(command -v llama-server); then
    ln -sf "$found" "$link"
    exit 0
fi

prefix=$(cd "$(dirname "$link")" && pwd)/llama.cpp
for tool in micromamba mamba conda; do
    if command -v "$tool" >/dev/null; then
        "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "llama.cpp=9222=cpu*"
        ln -sf "$prefix/bin/llama-server" "$link"
        exit 0
    fi
done

echo "The tests need llama-server. Put it on PATH, or install micromamba, mamba or conda." >&2
exit 1
