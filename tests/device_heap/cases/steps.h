// Steps that both the program's own kernels and those of its code objects take.
#pragma once

#include "source.h"
#include "values.h"

template <class T>
__device__ void write_own(T* block, u32 length) {
  if (block == nullptr) return;
  for (u32 i = 0; i < length; ++i) block[i] = Sample<T>::at(thread_number() * length + i);
}

// Volatile, or the compiler would forward the values and never read the block.
template <class T>
__device__ void copy_out(T* out, const T* block, u32 length) {
  if (block == nullptr) return;
  const volatile char* from = reinterpret_cast<const volatile char*>(block);
  for (u64 i = 0; i < length * sizeof(T); ++i) reinterpret_cast<char*>(out)[i] = from[i];
}

template <class T>
__device__ void use_own_array(Source source, u32 length, T* out) {
  T* block = source.array<T>(length);
  write_own(block, length);
  copy_out(out + thread_number() * length, block, length);
  source.free_array(block);
}

// One array for the whole grid, in three kernels.
template <class T>
__device__ void begin_shared(Source source, T** shared) {
  if (thread_number() == 0) *shared = source.array<T>(thread_count());
}

template <class T>
__device__ void write_shared(T** shared) {
  if (*shared != nullptr) (*shared)[thread_number()] = Sample<T>::at(thread_number());
}

template <class T>
__device__ void end_shared(Source source, T** shared, T* out) {
  if (thread_number() != thread_count() - 1) return;
  copy_out(out, *shared, thread_count());
  source.free_array(*shared);
}
