// A 64-bit word of metadata, and the only operations that touch one. All are atomic, and ordered
// across the whole device.
#ifndef GRAPHMEM_HEAP_WORD_H
#define GRAPHMEM_HEAP_WORD_H

#include "platform.h"

namespace graphmem {
namespace detail {

struct Pair {
  u64 first;
  u64 second;
};

// Operations that take memory acquire and those that give it up release, so that a block's last
// owner has finished with it before its next begins. The rest are relaxed.
class Word {
 public:
  GRAPHMEM_DEVICE u64 load() const;
  GRAPHMEM_DEVICE void toggle(u64 bits);
  GRAPHMEM_DEVICE void count(u64 events);
  // These return the value they found.
  GRAPHMEM_DEVICE u64 add_acquire(u64 amount);
  GRAPHMEM_DEVICE u64 set_acquire(u64 bits);
  GRAPHMEM_DEVICE u64 replace_acquire(u64 expected, u64 desired);
  GRAPHMEM_DEVICE u64 subtract_release(u64 amount);
  GRAPHMEM_DEVICE u64 clear_release(u64 bits);

  // Ordered operations run one at a time. These are not waited for, and one `fence` orders any
  // number of them.
  GRAPHMEM_DEVICE void replace_before_fence(u64 expected, u64 desired);
  GRAPHMEM_DEVICE void subtract_after_fence(u64 amount);
  GRAPHMEM_DEVICE static void fence();
#if GRAPHMEM_HEAP_PAIRS
  // Replaces this word and the next, or neither. This one is aligned to 16.
  GRAPHMEM_DEVICE void replace_pair_before_fence(Pair expected, Pair desired);
#endif

  // These may come from the nearest cache, and miss what others did since the last acquire.
  GRAPHMEM_DEVICE u64 load_cached() const;
  GRAPHMEM_DEVICE u32 load_upper_half_cached() const;

 private:
  u64 value_;
};

#ifdef GRAPHMEM_HEAP_CUDA

// PTX, because CUDA's plain atomic functions take no order and a full fence costs far more than
// an acquire.
#define GRAPHMEM_PTX_ATOMIC(instruction, operand)                  \
  u64 found;                                                       \
  asm volatile(instruction " %0, [%1], %2;"                        \
               : "=l"(found)                                       \
               : "l"(__cvta_generic_to_global(this)), "l"(operand) \
               : "memory");                                        \
  return found

// An update that the thread does not wait for.
#define GRAPHMEM_PTX_UPDATE(operation, operand)                    \
  asm volatile("red.relaxed.gpu.global." operation " [%0], %1;"    \
               :                                                   \
               : "l"(__cvta_generic_to_global(this)), "l"(operand) \
               : "memory")

GRAPHMEM_DEVICE u64 Word::load() const {
  u64 found;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
               : "=l"(found)
               : "l"(__cvta_generic_to_global(this))
               : "memory");
  return found;
}
GRAPHMEM_DEVICE u64 Word::load_cached() const {
  u64 found;
  asm volatile("ld.relaxed.cta.global.u64 %0, [%1];"
               : "=l"(found)
               : "l"(__cvta_generic_to_global(this))
               : "memory");
  return found;
}
GRAPHMEM_DEVICE u32 Word::load_upper_half_cached() const {
  u32 found;
  asm volatile("ld.relaxed.cta.global.u32 %0, [%1+4];"
               : "=r"(found)
               : "l"(__cvta_generic_to_global(this))
               : "memory");
  return found;
}
GRAPHMEM_DEVICE void Word::toggle(u64 bits) { GRAPHMEM_PTX_UPDATE("xor.b64", bits); }
GRAPHMEM_DEVICE void Word::count(u64 events) { atomicAdd(&value_, events); }
GRAPHMEM_DEVICE u64 Word::add_acquire(u64 amount) {
  GRAPHMEM_PTX_ATOMIC("atom.acquire.gpu.global.add.u64", amount);
}
GRAPHMEM_DEVICE u64 Word::set_acquire(u64 bits) {
  GRAPHMEM_PTX_ATOMIC("atom.acquire.gpu.global.or.b64", bits);
}
GRAPHMEM_DEVICE u64 Word::replace_acquire(u64 expected, u64 desired) {
  u64 found;
  asm volatile("atom.acquire.gpu.global.cas.b64 %0, [%1], %2, %3;"
               : "=l"(found)
               : "l"(__cvta_generic_to_global(this)), "l"(expected), "l"(desired)
               : "memory");
  return found;
}
GRAPHMEM_DEVICE u64 Word::subtract_release(u64 amount) {
  GRAPHMEM_PTX_ATOMIC("atom.release.gpu.global.add.u64", 0 - amount);
}
GRAPHMEM_DEVICE u64 Word::clear_release(u64 bits) {
  GRAPHMEM_PTX_ATOMIC("atom.release.gpu.global.and.b64", ~bits);
}
GRAPHMEM_DEVICE void Word::replace_before_fence(u64 expected, u64 desired) {
  asm volatile("{ .reg .b64 found; atom.relaxed.gpu.global.cas.b64 found, [%0], %1, %2; }"
               :
               : "l"(__cvta_generic_to_global(this)), "l"(expected), "l"(desired)
               : "memory");
}
#if GRAPHMEM_HEAP_PAIRS
GRAPHMEM_DEVICE void Word::replace_pair_before_fence(Pair expected, Pair desired) {
  asm volatile(
      "{ .reg .b128 found, expected, desired;"
      "  mov.b128 expected, {%1, %2};"
      "  mov.b128 desired, {%3, %4};"
      "  atom.relaxed.gpu.global.cas.b128 found, [%0], expected, desired; }"
      :
      : "l"(__cvta_generic_to_global(this)), "l"(expected.first), "l"(expected.second),
        "l"(desired.first), "l"(desired.second)
      : "memory");
}
#endif
GRAPHMEM_DEVICE void Word::subtract_after_fence(u64 amount) {
  GRAPHMEM_PTX_UPDATE("add.u64", 0 - amount);
}
GRAPHMEM_DEVICE void Word::fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

#undef GRAPHMEM_PTX_ATOMIC
#undef GRAPHMEM_PTX_UPDATE

#else

#ifdef GRAPHMEM_HEAP_HIP
#define GRAPHMEM_ATOMIC(operation, ...) \
  __hip_atomic_##operation(&value_, __VA_ARGS__, __HIP_MEMORY_SCOPE_AGENT)
#else
#define GRAPHMEM_ATOMIC(operation, ...) __atomic_##operation(&value_, __VA_ARGS__)
#endif

GRAPHMEM_DEVICE u64 Word::load() const {
#ifdef GRAPHMEM_HEAP_HIP
  return GRAPHMEM_ATOMIC(load, __ATOMIC_RELAXED);
#else
  return GRAPHMEM_ATOMIC(load_n, __ATOMIC_RELAXED);
#endif
}
GRAPHMEM_DEVICE u64 Word::load_cached() const {
#ifdef GRAPHMEM_HEAP_HIP
  return __hip_atomic_load(&value_, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
#else
  return load();
#endif
}
GRAPHMEM_DEVICE u32 Word::load_upper_half_cached() const {
  return static_cast<u32>(load_cached() >> 32);
}
GRAPHMEM_DEVICE void Word::toggle(u64 bits) { GRAPHMEM_ATOMIC(fetch_xor, bits, __ATOMIC_RELAXED); }
GRAPHMEM_DEVICE void Word::count(u64 events) {
  GRAPHMEM_ATOMIC(fetch_add, events, __ATOMIC_RELAXED);
}
GRAPHMEM_DEVICE u64 Word::add_acquire(u64 amount) {
  return GRAPHMEM_ATOMIC(fetch_add, amount, __ATOMIC_ACQUIRE);
}
GRAPHMEM_DEVICE u64 Word::set_acquire(u64 bits) {
  return GRAPHMEM_ATOMIC(fetch_or, bits, __ATOMIC_ACQUIRE);
}
GRAPHMEM_DEVICE u64 Word::replace_acquire(u64 expected, u64 desired) {
#ifdef GRAPHMEM_HEAP_HIP
  GRAPHMEM_ATOMIC(compare_exchange_strong, &expected, desired, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE);
#else
  GRAPHMEM_ATOMIC(compare_exchange_n, &expected, desired, false, __ATOMIC_ACQUIRE,
                  __ATOMIC_ACQUIRE);
#endif
  return expected;
}
GRAPHMEM_DEVICE u64 Word::subtract_release(u64 amount) {
  return GRAPHMEM_ATOMIC(fetch_add, 0 - amount, __ATOMIC_RELEASE);
}
GRAPHMEM_DEVICE u64 Word::clear_release(u64 bits) {
  return GRAPHMEM_ATOMIC(fetch_and, ~bits, __ATOMIC_RELEASE);
}

#ifdef GRAPHMEM_HEAP_HIP
GRAPHMEM_DEVICE void Word::replace_before_fence(u64 expected, u64 desired) {
  GRAPHMEM_ATOMIC(compare_exchange_strong, &expected, desired, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}
GRAPHMEM_DEVICE void Word::subtract_after_fence(u64 amount) {
  GRAPHMEM_ATOMIC(fetch_add, 0 - amount, __ATOMIC_RELAXED);
}
GRAPHMEM_DEVICE void Word::fence() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }
#else
// ThreadSanitizer does not follow fences, so on the host each operation carries its own order.
GRAPHMEM_DEVICE void Word::replace_before_fence(u64 expected, u64 desired) {
  replace_acquire(expected, desired);
}
GRAPHMEM_DEVICE void Word::subtract_after_fence(u64 amount) { subtract_release(amount); }
GRAPHMEM_DEVICE void Word::fence() {}
#endif

#undef GRAPHMEM_ATOMIC

#endif

}  // namespace detail
}  // namespace graphmem

#endif
