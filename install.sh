#!/usr/bin/env bash
# Builds the C and preload libraries, and installs them with their headers and package files.
set -euo pipefail

usage="usage: install.sh [--backend cuda|hip|cuda,hip] [--debug] PREFIX
By default (cuda) the libraries serve CUDA and ROCm, and link to neither. With hip they link to ROCm."
fail() {
  echo "$1" >&2
  exit 2
}

backend=cuda profile=release folder=release prefix=
while (($#)); do
  case $1 in
    --backend) backend=${2:-} && shift ;;
    --debug) profile=dev folder=debug ;;
    -h | --help) echo "$usage" && exit ;;
    -* | "") fail "$usage" ;;
    *) [ -z "$prefix" ] && prefix=$(realpath -m "$1") || fail "$usage" ;;
  esac
  shift || fail "$usage"
done
[[ $backend =~ ^(cuda|hip|cuda,hip|hip,cuda)$ && -n $prefix ]] || fail "$usage"
mkdir -p "$prefix" 2>/dev/null && [ -w "$prefix" ] || fail "install.sh: cannot write to $prefix"

cd "$(dirname "$(realpath "$0")")"
cargo=${CARGO:-cargo}
"$cargo" build --locked --profile "$profile" -p graphmem-c -p graphmem-preload \
  --no-default-features --features "$backend"
target=$("$cargo" metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
version=$("$cargo" pkgid -p graphmem-c | sed 's/.*[#@]//')
needs=(-lpthread -ldl -lm)
[[ $backend != *hip* ]] || needs=(-L"${HIP_PATH:-/opt/rocm}/lib" -lamdhip64 "${needs[@]}")

linked=$(mktemp -d)
trap 'rm -rf "$linked"' EXIT
shared=libgraphmem.so.1.$version
capi/packaging/link shared "$target/$folder" "$linked/$shared" "${needs[@]}"
capi/packaging/link static "$target/$folder" "$linked/libgraphmem.a"

install -D -m 755 -t "$prefix/lib" "$linked/$shared" "$target/$folder/libgraphmem_preload.so"
ln -sf "$shared" "$prefix/lib/libgraphmem.so.1"
# The linker looks for this name, and so does a program that was linked to cargo's own library.
ln -sf libgraphmem.so.1 "$prefix/lib/libgraphmem.so"
install -D -m 644 -t "$prefix/lib" "$linked/libgraphmem.a"
install -D -m 644 -t "$prefix/include" include/* kernels/graphmem_heap.h
install -D -m 644 -t "$prefix/include/heap" kernels/heap/*.h
for file in pkgconfig/graphmem.pc cmake/graphmem/graphmem-config{,-version}.cmake; do
  sed -e "s|@VERSION@|$version|" -e "s|@STATIC_NEEDS@|${needs[*]}|" "capi/packaging/${file##*/}" |
    install -D -m 644 /dev/stdin "$prefix/lib/$file"
done
[ "$backend" != cuda ] || backend="cuda and hip"
echo "Installed graphmem $version for $backend in $prefix"
