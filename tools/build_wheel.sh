#!/bin/sh
# usage: build_wheel.sh PYTHON FOLDER
# Puts the sdist, and a manylinux wheel that is made from it, in FOLDER. PYTHON must have the
# dependency group `wheel`. Zig's compiler links against the symbols of an old glibc, whichever this
# machine has, so the build needs no container.
set -eu

python=$1
folder=$2
glibc_minor=28
machine=$(uname -m)
zig=$("$python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Zig's runtime library would replace glibc's memcpy and math, so the system's is taken.
CC="$zig cc -target $machine-linux-gnu.2.$glibc_minor" CFLAGS=-g0 \
    LDFLAGS="-rtlib=none $(cc -print-libgcc-file-name)" \
    "$python" -m build --outdir "$scratch" "$(dirname "$0")/.."
PATH="$(dirname "$python"):$PATH" "$python" -m auditwheel repair --only-plat \
    --plat "manylinux_2_${glibc_minor}_$machine" --wheel-dir "$folder" "$scratch"/*.whl
mv "$scratch"/*.tar.gz "$folder"
