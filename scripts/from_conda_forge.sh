#!/bin/sh
# Install a package into a folder of its own. Usage: from_conda_forge.sh FOLDER [FLAG...] PACKAGE
set -eu

prefix=$1
shift
for tool in micromamba mamba conda; do
    if command -v "$tool" >/dev/null; then
        exec "$tool" create --yes --quiet --prefix "$prefix" --override-channels \
            --channel conda-forge "$@"
    fi
done

echo "Without micromamba, mamba or conda, the tests that need $* are skipped." >&2
