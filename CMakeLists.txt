# Builds graphmem with cargo, for FetchContent and add_subdirectory. It defines the targets that
# the installed package does: graphmem::graphmem and graphmem::graphmem_static.
cmake_minimum_required(VERSION 3.21)
project(graphmem LANGUAGES NONE)

option(GRAPHMEM_INSTALL "Build and install all that install.sh does" ${PROJECT_IS_TOP_LEVEL})

find_program(GRAPHMEM_CARGO cargo PATHS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" DOC "Rust's cargo")
if(NOT EXISTS "${GRAPHMEM_CARGO}")
  message(FATAL_ERROR
    "graphmem needs Rust's cargo, and finds none. Install Rust (https://rustup.rs), or set "
    "GRAPHMEM_CARGO to cargo's full path. An installed graphmem, through find_package, needs no Rust.")
endif()

set(out "${PROJECT_BINARY_DIR}/out")
get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(is_multi_config)
  string(APPEND out "/$<CONFIG>")
endif()
set(cargo_dir "${out}/target/$<IF:$<CONFIG:Debug>,debug,release>")
set(cargo_libraries "${cargo_dir}/libgraphmem.a" "${cargo_dir}/libgraphmem.so")
# MAKEFLAGS names a job server that make does not pass on, and cargo would warn of that.
set(cargo_env "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS "CARGO_TARGET_DIR=${out}/target")
set(link "${PROJECT_SOURCE_DIR}/capi/packaging/link")
set(needs -lpthread -ldl -lm)

# This runs in every build. Cargo knows what has changed, and leaves the libraries alone if nothing has.
# The features are named as install.sh names them, or each would build the libraries again after the other.
add_custom_target(graphmem_cargo
  COMMAND ${cargo_env} "${GRAPHMEM_CARGO}" build --locked --package graphmem-c
    --profile "$<IF:$<CONFIG:Debug>,dev,release>" --no-default-features --features cuda
  BYPRODUCTS ${cargo_libraries}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

function(graphmem_add_library name kind file)
  add_custom_command(OUTPUT "${out}/lib/${file}"
    COMMAND "${link}" ${kind} "${cargo_dir}" "${out}/lib/${file}" ${needs}
    DEPENDS "${link}" ${cargo_libraries}
    VERBATIM)
  add_custom_target(graphmem_link_${kind} DEPENDS "${out}/lib/${file}")
  add_dependencies(graphmem_link_${kind} graphmem_cargo)

  string(TOUPPER ${kind} type)
  add_library(${name} ${type} IMPORTED GLOBAL)
  add_dependencies(${name} graphmem_link_${kind})
  target_include_directories(${name} INTERFACE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/kernels")
  set_property(TARGET ${name} PROPERTY IMPORTED_LOCATION "${out}/lib/${file}")
  # A location takes no generator expression, and the user's map of build types is for prebuilt libraries.
  foreach(config IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
    string(TOUPPER ${config} suffix)
    string(REPLACE "$<CONFIG>" ${config} location "${out}/lib/${file}")
    set_property(TARGET ${name} PROPERTY IMPORTED_LOCATION_${suffix} "${location}")
    set_property(TARGET ${name} PROPERTY MAP_IMPORTED_CONFIG_${suffix})
  endforeach()
endfunction()

graphmem_add_library(graphmem::graphmem shared libgraphmem.so.1)
set_property(TARGET graphmem::graphmem PROPERTY IMPORTED_SONAME libgraphmem.so.1)
graphmem_add_library(graphmem::graphmem_static static libgraphmem.a)
target_link_libraries(graphmem::graphmem_static INTERFACE ${needs})

if(GRAPHMEM_INSTALL)
  # The build fills a prefix and the install only copies it, so `sudo cmake --install` runs no cargo.
  add_custom_target(graphmem_prefix ALL
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${out}/prefix"
    COMMAND ${cargo_env} "CARGO=${GRAPHMEM_CARGO}" "${PROJECT_SOURCE_DIR}/install.sh"
      "$<$<CONFIG:Debug>:--debug>" "${out}/prefix"
    COMMAND_EXPAND_LISTS USES_TERMINAL VERBATIM)
  add_dependencies(graphmem_prefix graphmem_cargo)
  install(DIRECTORY "${out}/prefix/include" "${out}/prefix/lib" DESTINATION . USE_SOURCE_PERMISSIONS)
endif()
