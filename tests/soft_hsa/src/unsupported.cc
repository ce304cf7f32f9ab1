// The other calls that libamdhip64 imports. No argument is read, so one signature serves for all.
#include "common.h"

// The C++ name differs from the symbol, since HSA's headers declare the real signature.
#define DEFINE_CALL(name)                      \
  EXPORT hsa_status_t any_##name() asm(#name); \
  hsa_status_t any_##name()

#define DOES_NOTHING(name) \
  DEFINE_CALL(name) { return HSA_STATUS_SUCCESS; }

#define UNSUPPORTED(name) \
  DEFINE_CALL(name) { soft_hsa::fail("%s is not supported", #name); }

DOES_NOTHING(hsa_amd_agent_set_async_scratch_limit)
DOES_NOTHING(hsa_amd_agents_allow_access)
DOES_NOTHING(hsa_amd_coherency_set_type)
DOES_NOTHING(hsa_amd_enable_logging)
DOES_NOTHING(hsa_amd_memory_unlock)
DOES_NOTHING(hsa_amd_profiling_async_copy_enable)
DOES_NOTHING(hsa_amd_profiling_set_profiler_enabled)
DOES_NOTHING(hsa_amd_queue_cu_set_mask)
DOES_NOTHING(hsa_amd_queue_set_priority)
DOES_NOTHING(hsa_amd_register_system_event_handler)
DOES_NOTHING(hsa_code_object_reader_destroy)
DOES_NOTHING(hsa_executable_freeze)
DOES_NOTHING(hsa_executable_iterate_symbols)
DOES_NOTHING(hsa_memory_deregister)
DOES_NOTHING(hsa_memory_register)

UNSUPPORTED(hsa_amd_ais_file_read)
UNSUPPORTED(hsa_amd_ais_file_write)
UNSUPPORTED(hsa_amd_image_create)
UNSUPPORTED(hsa_amd_interop_map_buffer)
UNSUPPORTED(hsa_amd_interop_unmap_buffer)
UNSUPPORTED(hsa_amd_ipc_memory_attach)
UNSUPPORTED(hsa_amd_ipc_memory_create)
UNSUPPORTED(hsa_amd_ipc_memory_detach)
UNSUPPORTED(hsa_amd_portable_export_dmabuf)
UNSUPPORTED(hsa_amd_svm_attributes_get)
UNSUPPORTED(hsa_amd_svm_attributes_set)
UNSUPPORTED(hsa_amd_svm_prefetch_async)
UNSUPPORTED(hsa_executable_agent_global_variable_define)
UNSUPPORTED(hsa_ext_image_create)
UNSUPPORTED(hsa_ext_image_create_with_layout)
UNSUPPORTED(hsa_ext_image_data_get_info)
UNSUPPORTED(hsa_ext_image_destroy)
UNSUPPORTED(hsa_ext_image_export)
UNSUPPORTED(hsa_ext_image_import)
UNSUPPORTED(hsa_ext_sampler_create)
UNSUPPORTED(hsa_ext_sampler_create_v2)
UNSUPPORTED(hsa_ext_sampler_destroy)
