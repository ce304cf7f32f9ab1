cmake_minimum_required(VERSION 3.16)
project(graphmem_example_runtime CXX)

option(EXAMPLE_THREAD_SANITIZER "Build the runtime and its tests with ThreadSanitizer" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
get_filename_component(repository ../.. ABSOLUTE)

find_package(Threads REQUIRED)
find_package(graphmem QUIET)
if(NOT graphmem_FOUND)
  add_subdirectory(${repository} graphmem)
endif()

if(EXAMPLE_THREAD_SANITIZER)
  add_compile_options(-fsanitize=thread -g1)
  add_link_options(-fsanitize=thread)
endif()

# The device and its callbacks. They need nothing of HIP, so a test can link to them alone.
add_library(example_device STATIC
  device/memory.cc device/queue.cc device/settings.cc glue/callbacks.cc)
target_include_directories(example_device PUBLIC .)
target_link_libraries(example_device PUBLIC graphmem::graphmem Threads::Threads)

add_library(example_hip STATIC
  glue/graph_memory.cc hip/allocations.cc hip/api.cc hip/capture.cc hip/event.cc hip/exec.cc
  hip/graph.cc hip/graph_calls.cc hip/memory_nodes.cc hip/schedule.cc hip/stream.cc
  hip/test_calls.cc hip/work.cc)
target_include_directories(example_hip PUBLIC
  ${repository}/tests/hip_stand_in/include ${repository}/tests/host_kernels)
target_link_libraries(example_hip PUBLIC example_device)

enable_testing()
add_subdirectory(tests)
