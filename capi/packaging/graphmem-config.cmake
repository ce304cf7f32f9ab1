# Defines graphmem::graphmem, the shared library, and graphmem::graphmem_static.
get_filename_component(_graphmem_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET graphmem::graphmem)
  add_library(graphmem::graphmem SHARED IMPORTED)
  set_target_properties(graphmem::graphmem PROPERTIES
    IMPORTED_LOCATION "${_graphmem_prefix}/lib/libgraphmem.so.1"
    IMPORTED_SONAME libgraphmem.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_graphmem_prefix}/include")

  separate_arguments(_graphmem_needs UNIX_COMMAND "@STATIC_NEEDS@")
  add_library(graphmem::graphmem_static STATIC IMPORTED)
  set_target_properties(graphmem::graphmem_static PROPERTIES
    IMPORTED_LOCATION "${_graphmem_prefix}/lib/libgraphmem.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_graphmem_prefix}/include"
    INTERFACE_LINK_LIBRARIES "${_graphmem_needs}")
  unset(_graphmem_needs)
endif()
unset(_graphmem_prefix)
