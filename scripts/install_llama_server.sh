#!/bin/sh
# Make LINK point to llama.cpp's server, for the tests. Usage: install_llama_server.sh LINK
set -eu

link=$1
if found=$(command -v llama-server); then
    ln -sf "$found" "$link"
    exit 0
fi

prefix=$(cd "$(dirname "$link")" && pwd)/llama.cpp
sh "$(dirname "$0")/from_conda_forge.sh" "$prefix" "llama.cpp=9222=cpu*"
if [ -d "$prefix" ]; then ln -sf "$prefix/bin/llama-server" "$link"; fi
