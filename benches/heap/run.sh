#!/bin/sh
# Builds the heap's benchmark with nvcc and runs it on the GPU.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT

"${NVCC:-nvcc}" -std=c++17 -O2 -arch="${CUDA_ARCH:-native}" -I "$here/../../kernels" \
    -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror "$here/heap.cu" -o "$built/heap"
"$built/heap" "$@"
