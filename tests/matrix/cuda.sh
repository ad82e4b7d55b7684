#!/bin/sh
# Runs the GPU's tests under NVIDIA's compute-sanitizer. `make sanitize-gpu` runs it.
#
#     cuda.sh BUILD PYTHON [PYTEST ARGUMENT...]
#
# TOOLS lists the sanitizer's tools to use. JOBS processes share the GPU, each under a sanitizer of
# its own.
set -u

build=$1
python=$2
shift 2
export ADJIT_TEST_DEVICE=cuda
jobs=${JOBS:-$(nproc)}
tests_per_process=6
status=0

# Some tests provoke the driver's errors. Host backtraces would keep Python's frames alive, and so
# the arrays whose release other tests check. A process past the last connection waits for ever.
sanitizer="compute-sanitizer --target-processes all --error-exitcode 9"
sanitizer="$sanitizer --report-api-errors no --show-backtrace device --max-connections 100"

# The test that runs the whole benchmark would take longer than all the others.
python_tests=$("$python" -m pytest --collect-only --quiet "$@" | grep '::.*\[.*cuda:' |
    grep -v test_every_section)
c_tests=$(ctest --test-dir "$build" --show-only | sed -n 's/.*: \(test_.*\)\.cuda$/\1/p')
if [ -z "$python_tests" ] || [ -z "$c_tests" ] || ! "$build/bin/adjit" info | grep -q '^cuda:0'; then
    echo "This needs a GPU, and the tests built in $build."
    exit 1
fi

ADJIT_CACHE_DIR=$(mktemp -d)
export ADJIT_CACHE_DIR
trap 'rm -rf "$ADJIT_CACHE_DIR"' EXIT

# Racecheck loses track of launches that several threads make at once, and then fails or hangs.
within_reach_of() {
    if [ "$1" = racecheck ]; then grep -v test_threads; else cat; fi
}

# Prints a line for each C test, under the given command. The 150 programs of test_tape_budget make
# more launches than all other tests together, so they run in parts.
c_commands() {
    for test in test_cuda_kernels test_cuda_ops $c_tests; do
        [ "$test" = test_tape_budget ] || echo "$* $build/$test"
    done
    for first in $(seq 0 10 149); do
        echo "ADJIT_TEST_FIRST_PROGRAM=$first ADJIT_TEST_PROGRAMS=10 $* $build/test_tape_budget"
    done
}

for tool in ${TOOLS:-memcheck racecheck}; do
    echo "=== $tool"
    c_commands $sanitizer --tool "$tool" | within_reach_of "$tool" |
        xargs -L 1 -P $((jobs / 2 + 1)) env ADJIT_TEST_KIND=cuda &
    printf '%s\n' "$python_tests" | within_reach_of "$tool" |
        xargs -d '\n' -n $tests_per_process -P "$jobs" \
            $sanitizer --tool "$tool" "$python" -m pytest --quiet -p no:cacheprovider || status=1
    wait $! || status=1
done
exit $status
