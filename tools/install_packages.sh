#!/bin/sh
# Installs those of the named Debian packages whose programs or files are missing.
set -eu

has_program() {
    command -v "$1" >/dev/null 2>&1
}

has_header() {
    echo "#include <$1>" | "${CC:-cc}" -E -x c - >/dev/null 2>&1
}

# A copy from elsewhere is as good as the package.
is_present() {
    case $1 in
    build-essential) has_program "${CC:-cc}" && has_program c++ && has_header stdio.h ;;
    clang) has_program "${ADJIT_CLANG:-clang}" ;;
    gcc-aarch64-linux-gnu) has_program aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) CC=aarch64-linux-gnu-gcc has_header stdio.h ;;
    libclang-rt-dev) ls "$(clang -print-resource-dir)"/lib/*/libclang_rt.fuzzer*.a >/dev/null 2>&1 ;;
    libcmocka-dev) has_header cmocka.h ;;
    lld) has_program ld.lld ;;
    ninja-build) has_program ninja ;;
    openmpi-bin) has_program mpirun ;;
    python3-venv) "${PYTHON:-python3}" -c 'import ensurepip, venv' >/dev/null 2>&1 ;;
    qemu-user) has_program qemu-aarch64 ;;
    *) has_program "$1" ;;
    esac
}

missing=""
for package in "$@"; do
    is_present "$package" 2>/dev/null || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=""
[ "$(id -u)" = 0 ] || as_root=sudo
if ! has_program apt-get || ! has_program "${as_root:-env}"; then
    echo "Install these packages, or your system's equivalents, and try again:$missing" >&2
    exit 1
fi

echo "Installing:$missing"
$as_root apt-get update -qq || echo "Going on with the package lists as they are." >&2
# shellcheck disable=SC2086 # The list is meant to be split.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
