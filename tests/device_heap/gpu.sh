#!/bin/sh
# Builds the heap's tests with nvcc and runs them on the GPU, each under the given command if there
# is one:
#
#   tests/device_heap/gpu.sh
#   HEAP_TEST_DIVISOR=16 tests/device_heap/gpu.sh compute-sanitizer --error-exitcode 1
#
# The programs are kept in HEAP_TEST_DIR if that is set. To build them for another machine:
#
#   CUDA_ARCH=sm_90 HEAP_TEST_DIR=out tests/device_heap/gpu.sh true
set -eu
here=$(cd "$(dirname "$0")" && pwd)
built=${HEAP_TEST_DIR:-$(mktemp -d)}
[ -n "${HEAP_TEST_DIR:-}" ] || trap 'rm -rf "$built"' EXIT
mkdir -p "$built"

compile() {
    "${NVCC:-nvcc}" -std=c++17 -O2 -lineinfo -arch="${CUDA_ARCH:-native}" -I "$here/../../kernels" \
        -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror "$@"
}

jobs=
for name in whole producer writer consumer; do
    compile -fatbin "$here/code_objects/$name.cu" -o "$built/$name.fatbin" &
    jobs="$jobs $!"
done
for program in cases edges stress; do
    compile "$here/$program.cu" -o "$built/$program" &
    jobs="$jobs $!"
done
for job in $jobs; do wait "$job"; done

for program in cases edges stress; do "$@" "$built/$program"; done
