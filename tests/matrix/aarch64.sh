#!/bin/sh
# Builds the C tests for AArch64 and runs them under qemu-user, with this machine's Clang as a cross
# compiler for their kernels. `make test-aarch64` runs it. Arguments go to ctest.
set -eu

triple=aarch64-linux-gnu
build=$PWD/build/aarch64
sysroot=/usr/$triple
cmocka=$build/cmocka/usr

# Unpacks Debian's package for arm64, without making that an architecture of the system.
fetch_cmocka() (
    mkdir -p "$build/cmocka/lists/partial"
    cd "$build/cmocka"
    set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD"
    apt-get "$@" update
    apt-get "$@" download libcmocka0 libcmocka-dev
    for package in ./*.deb; do
        dpkg --extract "$package" .
    done
)

[ -d "$cmocka" ] || fetch_cmocka

mkdir -p "$build/tools"
ln -sf "$(command -v $triple-ld.bfd)" "$build/tools/ld.bfd"
printf '#!/bin/sh\nexec "%s" --target=%s "$@"\n' "$(command -v "${ADJIT_CLANG:-clang}")" $triple \
    >"$build/tools/clang"
chmod +x "$build/tools/clang"

cmake -S . -B "$build" -G Ninja -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=$triple-gcc -DADJIT_WERROR=ON -DADJIT_BUILD_TESTS=ON \
    -DCMAKE_C_FLAGS="-isystem $cmocka/include" -DCMOCKA_LIBRARY="$cmocka/lib/$triple/libcmocka.so" \
    -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;$sysroot;-E;LD_LIBRARY_PATH=$sysroot/lib"
cmake --build "$build"

# The tests that are left out fork with threads running, which crashes qemu, or try native tools.
PATH="$build/tools:$PATH" ADJIT_CLANG=clang ADJIT_TEST_DEVICE=cpu ctest --test-dir "$build" \
    --output-on-failure --no-tests=error \
    --exclude-regex 'cuda|test_(cache|pool|toolchain)$' "$@"
