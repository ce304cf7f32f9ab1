set(native ${repository}/tests/native)

function(add_hip_program name)
  add_executable(${name} ${ARGN})
  target_compile_definitions(${name} PRIVATE UNDER_THE_RUNTIME)
  # With -I, the script `compare` there would hide the standard header.
  target_compile_options(${name} PRIVATE -iquote${native})
  target_link_libraries(${name} example_hip ${CMAKE_DL_LIBS})
endfunction()

# The command must exit with that status, and its output have the text.
function(add_run name status text)
  add_test(NAME ${name} COMMAND bash -c "source \"$0\" && says \"$@\"" ${repository}/.ci/tools.sh
           ${status} ${text} env ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_hip_program(cases cases.cc)
add_hip_program(random ${native}/random/main.cc)

# The tester on eight threads. The last two runs would show nothing unless memory did run out.
function(add_random_runs device budget too_little)
  set(random EXAMPLE_DEVICE=${device} $<TARGET_FILE:random> threads=8 ${ARGN})
  add_run(random/${device} 0 "passed, seed 1" ${random} seed=1)
  add_run(random/${device}/nearly_full 0 "passed, seed 2" ${random} seed=2 leave=600)
  add_run(random/${device}/budget 0 "refusals for want" ${random} seed=3 budget=${budget})
  add_run(random/${device}/full 0 "refusals for want" ${random} seed=4 leave=${too_little})
endfunction()

if(EXAMPLE_THREAD_SANITIZER)
  # By default each process sleeps for a second as it exits.
  add_test(NAME cases COMMAND ${native}/each TSAN_OPTIONS=atexit_sleep_ms=0 $<TARGET_FILE:cases>)
  add_random_runs(plain 16 8 steps=40 largest=2)
  foreach(device no_aliasing whole_transfers)
    add_run(random/${device} 0 "passed, seed 1" EXAMPLE_DEVICE=${device} $<TARGET_FILE:random>
            threads=8 steps=40 largest=2 budget=48)
  endforeach()
  return()
endif()

# Without aliasing some graphs take more memory than the cases allow.
foreach(device plain whole_transfers)
  add_test(NAME cases/${device} COMMAND ${native}/each EXAMPLE_DEVICE=${device} $<TARGET_FILE:cases>)
endforeach()

add_executable(conformance conformance.cc)
target_link_libraries(conformance example_device)

add_executable(callbacks ${repository}/tests/callbacks/main.cc)
target_link_libraries(callbacks example_device)
add_test(NAME callbacks COMMAND ${native}/each $<TARGET_FILE:callbacks>)

foreach(device plain no_aliasing whole_transfers)
  set(on EXAMPLE_DEVICE=${device})
  add_random_runs(${device} 128 32 steps=100)
  add_run(conformance/${device} 0 "the callbacks conform" ${on} $<TARGET_FILE:conformance>)
  add_run(planted/${device}/use_after_free 1 "FAILED for its data"
          ${on} $<TARGET_FILE:random> seed=4 threads=1 steps=100 use_after_free=1)
  add_run(planted/${device}/lost_edge 1 "FAILED for its order"
          ${on} $<TARGET_FILE:random> seed=5 threads=1 steps=600 lost_edge=1)
endforeach()

foreach(way exceptions no-exceptions)
  add_executable(owners-${way} owners.cc)
  target_compile_options(owners-${way} PRIVATE -f${way})
  target_link_libraries(owners-${way} example_device)
  add_test(NAME owners/${way} COMMAND owners-${way})
endforeach()

add_hip_program(traces traces.cc)
target_link_options(traces PRIVATE -Wl,--wrap=graphmem_pool_create)
find_program(GRAPHMEM_COMMAND graphmem
             HINTS ${repository}/target/release ${repository}/target/debug)
file(GLOB traces ${repository}/benches/traces/*.csv)
foreach(trace ${traces})
  get_filename_component(name ${trace} NAME_WE)
  add_test(NAME traces/${name} COMMAND sh -c "\"$0\" plan \"$2\" --json | \"$1\" \"$2\""
           ${GRAPHMEM_COMMAND} $<TARGET_FILE:traces> ${trace})
  if(NOT GRAPHMEM_COMMAND)
    set_tests_properties(traces/${name} PROPERTIES DISABLED ON)
  endif()
endforeach()
