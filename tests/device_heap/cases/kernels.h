// The kernels of the cases. Each leaves samples 0, 1, 2 and so on in `out`.
#pragma once

#include "steps.h"

template <class T>
__global__ void per_thread(Source source, u32 length, T* out) {
  use_own_array(source, length, out);
}

template <class T>
__global__ void begin_kernel(Source source, T** shared) {
  begin_shared(source, shared);
}

template <class T>
__global__ void write_kernel(T** shared) {
  write_shared(shared);
}

template <class T>
__global__ void end_kernel(Source source, T** shared, T* out) {
  end_shared(source, shared, out);
}

// A block's first thread allocates, all write, and its last frees.
template <class T>
__global__ void per_block(Source source, T** arrays, T* out) {
  const Place at = place();
  if (at.thread == 0) arrays[at.block] = source.array<T>(at.block_size);
  __syncthreads();
  T* array = arrays[at.block];
  if (array != nullptr) array[at.thread] = Sample<T>::at(thread_number());
  __syncthreads();
  if (at.thread != at.block_size - 1) return;
  copy_out(out + at.block * at.block_size, array, at.block_size);
  source.free_array(array);
}

struct Owner {
  u32 length;
  Record* records;
};

// As `per_block`, through an object that owns a second allocation.
__global__ void per_block_owner(Source source, Owner** owners, Record* out) {
  const Place at = place();
  if (at.thread == 0) {
    Owner* owner = owners[at.block] = source.object<Owner>();
    if (owner != nullptr) *owner = {at.block_size, source.array<Record>(at.block_size)};
  }
  __syncthreads();
  Owner* owner = owners[at.block];
  if (owner == nullptr) return;
  if (owner->records != nullptr) owner->records[at.thread] = Sample<Record>::at(thread_number());
  __syncthreads();
  if (at.thread != at.block_size - 1) return;
  copy_out(out + at.block * at.block_size, owner->records, owner->length);
  source.free_object(owner->records);
  source.free_object(owner);
}

constexpr u32 kInnerLength = 8;

__device__ int* begin_inner(Source source) { return source.array<int>(kInnerLength); }
__device__ void write_inner(int* block) { write_own(block, kInnerLength); }
__device__ void end_inner(Source source, int* block, int* out) {
  copy_out(out + thread_number() * kInnerLength, block, kInnerLength);
  source.free_array(block);
}

struct Table {
  int* (*begin)(Source);
  void (*write)(int*);
  void (*end)(Source, int*, int*);
};

__device__ Table table{begin_inner, write_inner, end_inner};

__global__ void through_table(Source source, int* out) {
  const volatile Table& functions = table;
  int* block = functions.begin(source);
  functions.write(block);
  functions.end(source, block, out);
}

class Allocator {
 public:
  __device__ virtual int* allocate(Source source, u32 length) const = 0;
  __device__ virtual void release(Source source, int* block) const = 0;
};

class HeapAllocator : public Allocator {
 public:
  __device__ int* allocate(Source source, u32 length) const override {
    return source.array<int>(length);
  }
  __device__ void release(Source source, int* block) const override { source.free_object(block); }
};

__device__ HeapAllocator heap_allocator;

__global__ void through_virtual_calls(Source source, int* out) {
  // Volatile, so that the calls stay virtual.
  const Allocator* volatile allocator = &heap_allocator;
  int* block = allocator->allocate(source, kInnerLength);
  write_own(block, kInnerLength);
  copy_out(out + thread_number() * kInnerLength, block, kInnerLength);
  allocator->release(source, block);
}
