#!/usr/bin/env bash
# Runs the cases on an NVIDIA GPU, through the C ABI and through the preload library. It needs nvcc 13.
# Usage: gpu.sh [LIBRARY_DIR]    (default: target/release). With BUILD_ONLY=1 it only compiles.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=$here/../..
libraries=$(realpath "${1:-$root/target/release}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for file in "$here"/*.h "$here"/*.cc; do
  sed -E 's/\bhip([A-Z])/cuda\1/g' "$file" >"$work/$(basename "$file")"
done
compile=(nvcc -std=c++17 -arch="${ARCH:-native}" -cudart shared -x cu "$work/main.cc")
"${compile[@]}" -o "$work/through-preload" &
"${compile[@]}" -o "$work/through-c" -DTHROUGH_C -I"$root/include" -I"$root/kernels" \
  -L"$libraries" -lgraphmem -Xlinker -rpath,"$libraries"
wait $!
[ -z "${BUILD_ONLY:-}" ] || exit 0

"$here/each" "$work/through-c" || status=1
"$here/each" "$work/through-preload" LD_PRELOAD="$libraries/libgraphmem_preload.so" || status=1
exit "${status:-0}"
