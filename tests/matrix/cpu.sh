#!/bin/sh
# Runs the CPU's tests with each kernel compiler, at each vector width that this machine has.
# `make test-matrix` runs it.
#
#     cpu.sh BUILD PYTHON [PYTEST ARGUMENT...]
#
# CLANGS and LEVELS list what to try. If C_TESTS is set, it is a pattern for the C tests to run. If
# PYTHON is empty, the Python tests are left out.
set -u

build=$1
python=$2
shift 2
export ADJIT_TEST_DEVICE=cpu
jobs=${JOBS:-$(nproc)}
summary=""
status=0

# These try every level by themselves, so once is enough for each compiler.
of_every_level='test_simd_(kernels|ops|sums)'

has_level() {
    ADJIT_CPU_LEVEL=$1 "$build/bin/adjit" info 2>&1 | grep -q "^cpu  *yes, $1,"
}

run_tests() {
    failed=0
    ctest --test-dir "$build" --parallel "$jobs" --output-on-failure --no-tests=error \
        --tests-regex "${C_TESTS:-.}" --exclude-regex "$left_out" || failed=1
    [ -z "$python" ] || "$python" -m pytest --quiet --numprocesses "$jobs" "$@" || failed=1
    return $failed
}

for clang in ${CLANGS:-clang-14 clang-16 clang-19}; do
    left_out=cuda
    for level in ${LEVELS:-sse2 avx2 avx512 neon}; do
        has_level "$level" || continue
        echo "=== $clang, $level"
        export ADJIT_CLANG="$clang" ADJIT_CPU_LEVEL="$level"
        if run_tests "$@"; then result=passed; else result=FAILED status=1; fi
        summary="$summary$clang, $level: $result
"
        left_out="cuda|$of_every_level"
    done
done

printf '%s' "${summary:-This machine has none of those levels.
}"
[ -n "$summary" ] && exit $status
