# The C and C++ suites on HIP, for AMD's runtime and the stand-in alike. It needs tools.sh and jobs.sh.

# build_native PREFIX OUT FLAG...: compiles them against the graphmem in PREFIX, and the HIP of the flags.
build_native() {
  local out=$2 graphmem=(-I"$1/include" -L"$1/lib" -lgraphmem) hip=("${@:3}") pair program major
  local strict=(-Wall -Wextra -Werror)
  local compile=(c++ -std=c++17 -pthread "${strict[@]}")
  mkdir -p "$out"
  for pair in cases:main.cc random:random/main.cc models:models.cc; do
    "${compile[@]}" "tests/native/${pair#*:}" "${hip[@]}" -o "$out/${pair%:*}-preload" &
    "${compile[@]}" "tests/native/${pair#*:}" -DTHROUGH_C "${graphmem[@]}" "${hip[@]}" -o "$out/${pair%:*}-c"
    wait $!
  done
  for program in examples/c/capture tests/native/handles; do
    cc -std=c99 -pedantic "${strict[@]}" "$program.c" "${graphmem[@]}" "${hip[@]}" -o "$out/${program##*/}"
  done
  "${compile[@]}" -shared -fPIC tests/native/models.cc "${hip[@]}" -o "$out/models.so"
  cc "${strict[@]}" tests/native/privately.c -o "$out/privately"
  mkdir -p "$out/wrong/lib"
  for major in 6 7; do
    cc "${strict[@]}" -shared -fPIC tests/native/wrong_runtime.c -o "$out/wrong/lib/libamdhip64.so.$major"
  done
}

# queue_native NAME PREFIX OUT RUNNER...: starts a job for each. The runner takes variables, as `env` does.
queue_native() {
  local name=$1 out=$3 way run
  job "$name: example" says 0 "read 41 and 42, in 128 MiB" "${@:4}" "$out/capture"
  job "$name: handles" "${@:4}" "$out/handles"
  for way in c preload; do
    run=("${@:4}")
    [ $way = c ] || run+=("LD_PRELOAD=$2/lib/libgraphmem_preload.so")
    job "$name: cases-$way" tests/native/each "${run[@]}" "$out/cases-$way"
    job "$name: random-$way" try_random "${run[@]}" "$out/random-$way"
    job "$name: planted-$way" try_planted_faults "${run[@]}" "$out/random-$way"
    job "$name: models-$way" try_models "${run[@]}" "$out/models-$way"
  done
  job "$name: checking finds nothing" says 0 "passed, seed 7" "${run[@]}" GRAPHMEM_CHECK=1 "$out/random-preload" seed=7 threads=2 steps=40
  job "$name: both libraries" "${run[@]}" "$out/random-c" seed=6 threads=4 steps=100
  [ "$name" = stand-in ] ||
    job "$name: one graph of both" "${run[@]}" "$out/cases-c" a_library_may_allocate_in_our_capture_before_or_after_us
  LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$out/wrong/lib job "$name: private-preload" says 0 "through graphmem" \
    "${run[@]}" "HIP_PATH=$out/wrong" "$out/privately" "$out/models.so" benches/traces/resnet50-infer.csv
}

try_random() {
  says 0 "passed, seed 1" "$@" seed=1 threads=1 steps=600
  says 0 "passed, seed 2" "$@" seed=2 threads=8 steps=100 budget=128
  # A full device needs released memory to come back.
  HIP_STAND_IN=keep_released=0 says 0 "passed, seed 3" "$@" seed=3 threads=8 steps=100 leave=600
}

try_planted_faults() {
  says 1 "FAILED for its data" "$@" seed=4 threads=1 steps=200 use_after_free=1
  SOFT_HSA_DELAY_US=200 says 1 "FAILED for its order" "$@" seed=5 threads=1 steps=600 lost_edge=1
}

try_models() {
  local trace status=0
  for trace in benches/traces/*.csv; do
    echo "$trace"
    (says 0 "through graphmem" "$@" "$trace") || status=1
  done
  return $status
}
