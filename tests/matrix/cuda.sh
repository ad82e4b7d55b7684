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

# Without this, racecheck loses track of the launches of test_threads, and hangs.
one_at_a_time=--force-blocking-launches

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

for tool in ${TOOLS:-memcheck racecheck}; do
    echo "=== $tool"
    printf '%s\n' test_cuda_kernels test_cuda_ops $c_tests | ADJIT_TEST_KIND=cuda \
        xargs -I {} -P $((jobs / 4 + 1)) $sanitizer $one_at_a_time --tool "$tool" "$build/{}" &
    printf '%s\n' "$python_tests" | xargs -d '\n' -n $tests_per_process -P "$jobs" \
        $sanitizer --tool "$tool" "$python" -m pytest --quiet -p no:cacheprovider || status=1
    wait $! || status=1
done
exit $status
