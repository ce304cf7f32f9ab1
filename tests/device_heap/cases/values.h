// What the cases store. `Sample<T>::at(n)` is never all zeros and differs from its neighbours, so
// both a missed write and two threads in one block show.
#pragma once

#include "../harness/kernel.h"

template <class T>
struct Sample {
  __host__ __device__ static T at(u32 n) {
    constexpr u32 kDistinct = sizeof(T) == 1 ? 127 : sizeof(T) == 2 ? 32749 : 16777213;
    return static_cast<T>(1 + n % kDistinct);
  }
};

struct Record {
  int whole;
  double wide;
  float narrow;
  short half;
  char byte;
  int tail[8];

  bool operator==(const Record& other) const {
    for (int i = 0; i < 8; ++i) {
      if (tail[i] != other.tail[i]) return false;
    }
    return whole == other.whole && wide == other.wide && narrow == other.narrow &&
           half == other.half && byte == other.byte;
  }
};
static_assert(sizeof(Record) == 56, "a size that is no multiple of the alignment");

template <>
struct Sample<Record> {
  __host__ __device__ static Record at(u32 n) {
    Record record{Sample<int>::at(n),   Sample<double>::at(n), Sample<float>::at(n),
                  Sample<short>::at(n), Sample<char>::at(n),   {}};
    for (u32 i = 0; i < 8; ++i) record.tail[i] = Sample<int>::at(8 * n + i);
    return record;
  }
};

union Variant {
  int whole;
  double wide;
  float narrow;
  short half;
  char byte;
};

template <>
struct Sample<Variant> {
  __host__ __device__ static Variant at(u32 n) {
    Variant variant;
    switch (n % 5) {
      case 0:
        variant.whole = Sample<int>::at(n);
        break;
      case 1:
        variant.wide = Sample<double>::at(n);
        break;
      case 2:
        variant.narrow = Sample<float>::at(n);
        break;
      case 3:
        variant.half = Sample<short>::at(n);
        break;
      default:
        variant.byte = Sample<char>::at(n);
    }
    return variant;
  }
};

template <class T>
bool is_sample(const T& value, u32 n) {
  return value == Sample<T>::at(n);
}

inline bool is_sample(const Variant& value, u32 n) {
  switch (n % 5) {
    case 0:
      return is_sample(value.whole, n);
    case 1:
      return is_sample(value.wide, n);
    case 2:
      return is_sample(value.narrow, n);
    case 3:
      return is_sample(value.half, n);
    default:
      return is_sample(value.byte, n);
  }
}
