# Installing what the checks need. The scripts beside this one source it.

# need_debian COMMAND PACKAGE...: installs the packages unless the command exists.
need_debian() {
  command -v "$1" >/dev/null && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${@:2}"
}
