# Installing what the checks need. The scripts beside this one source it.

# need_debian COMMAND PACKAGE...: installs the packages unless the command exists.
need_debian() {
  command -v "$1" >/dev/null && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${@:2}"
}

# need_conda DIRECTORY PACKAGE...: installs the packages there from conda-forge, unless that is done.
need_conda() {
  [ "$(cat "$1/.packages" 2>/dev/null)" = "${*:2}" ] && return
  command -v micromamba >/dev/null || { echo "installing ${*:2} needs micromamba" >&2; return 1; }
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
  echo "${*:2}" >"$1/.packages"
}
