# Installing what the checks need, and judging their output. The scripts beside this one source it.

# in_turn COMMAND...: checks run side by side, but only one of them may install at a time.
in_turn() {
  {
    flock 9
    "$@"
  } 9<"${BASH_SOURCE[0]}"
}

# need_debian COMMAND PACKAGE...: installs the packages unless the command exists.
need_debian() {
  command -v "$1" >/dev/null && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  in_turn "${as_root[@]}" apt-get update -qq
  in_turn "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${@:2}"
}

# need_conda DIRECTORY PACKAGE...: installs the packages there from conda-forge, unless that is done.
need_conda() {
  [ "$(cat "$1/.packages" 2>/dev/null)" = "${*:2}" ] && return
  command -v micromamba >/dev/null || { echo "installing ${*:2} needs micromamba" >&2; return 1; }
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
  echo "${*:2}" >"$1/.packages"
}

# need_crate CRATE VERSION: puts that version of the crate's command on the path.
need_crate() {
  PATH=$PWD/target/tools/bin:$PATH
  [[ $("$1" --version 2>/dev/null) == *" $2" ]] && return
  cargo install --quiet --locked --debug --root target/tools "$1@$2"
}

python_tools=(ruff==0.17.8 mypy==2.5.0 maturin==1.17.3)

# need_python PACKAGE...: puts the packages' commands on the path.
need_python() {
  python3 -c 'import ensurepip' 2>/dev/null || need_debian python3-venv python3-venv
  in_turn make_venv "$PWD/target/python" "$@"
  PATH=$PWD/target/python/bin:$PATH
}

# make_venv DIRECTORY PACKAGE...: installs the packages there, unless that is done.
make_venv() {
  [ "$(cat "$1/.packages" 2>/dev/null)" = "${*:2}" ] && return
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet "${@:2}"
  echo "${*:2}" >"$1/.packages"
}

# build_command OPTION...: leaves target/debug/graphmem as the tests built it. `cargo build` gives the
# dependencies other features, and so would compile the library again.
build_command() {
  cargo test --locked --quiet --no-run --test hip "$@"
}

# step NAME COMMAND...: runs the command, and prints how long it took.
step() {
  local start=$SECONDS
  echo "== $1"
  "${@:2}"
  echo "== $1 took $((SECONDS - start)) s"
}

# some_tests COMMAND...: runs a `cargo test` or a program that it built. Each program must pass a test.
some_tests() {
  local log
  log=$(mktemp)
  "$@" | tee "$log"
  awk '/^test result: / { programs++; empty += $4 == 0 } END { exit !programs || empty }' "$log" ||
    { echo "this selects no test in some program: $*" && exit 1; }
  rm "$log"
}

# says STATUS TEXT COMMAND...: the command exits with that status, and its output has the text.
says() {
  local said status=0
  said=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $said == *"$2"* ]] && return
  printf 'expected status %s and "%s" from %s, but got status %s and:\n%s\n' "$1" "$2" "${*:3}" "$status" "$said"
  exit 1
}
