// The cases as one unit, so that the headers are read once. With THROUGH_C they call the C ABI.
// Without, they call the vendor's own functions, and need the preload library.
#include "harness.h"
#include "way_in.h"
#ifndef __CUDACC__
#include "vendor.h"
#endif
//
#include "bypasses.cc"
#include "checking.cc"
#include "composition.cc"
#include "footprint.cc"
#include "lifetimes.cc"
#include "order.cc"
#include "races.cc"
#include "relatives.cc"
#include "serving.cc"
#include "updates.cc"
#ifdef THROUGH_C
#include "c_only.cc"
#include "one_pool.cc"
#include "series.cc"
#else
#include "answers.cc"
#include "bindings.cc"
#include "default_pool.cc"
#include "preload_only.cc"
#endif
#ifdef __CUDACC__
#include "cuda_only.cc"
#else
#include "rocm_calls.cc"
#include "rocm_graphs.cc"
#include "rocm_switches.cc"
#include "rocm_transfers.cc"
#include "rocm_updates.cc"
#endif

int main(int count, char** arguments) { return list_or_run(count, arguments); }
