// What the Python side calls. Each call returns an Outcome, and leaves a message if it fails.

#include "proxy.h"

using namespace graphmem_torch;

namespace {

enum Outcome { SUCCESS = 0, FAILURE = 1, OUT_OF_MEMORY = 2 };

thread_local std::string message;

template <class Act>
int guarded(Act act) {
  try {
    act();
    return SUCCESS;
  } catch (const c10::OutOfMemoryError& error) {
    message = error.what_without_backtrace();
    return OUT_OF_MEMORY;
  } catch (const c10::Error& error) {
    message = error.what_without_backtrace();
  } catch (const std::exception& error) {
    message = error.what();
  }
  return FAILURE;
}

template <class Act>
int on_each_device(Act act) {
  return guarded([&] {
    for (DeviceIndex index = 0; index < Proxy::instance->device_count(); index++) {
      Proxy::instance->with_retry(index, act);
    }
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Nonzero while some replay must call `graphmem_torch_reclaim` first.
std::atomic<int> graphmem_torch_is_unready = 0;

const char* graphmem_torch_message() { return message.c_str(); }

int graphmem_torch_enable(int is_checking) {
  return guarded([&] {
    Proxy::instance = new Proxy(caching::get(), &graphmem_torch_is_unready, is_checking != 0);
    caching::allocator.store(Proxy::instance);
    c10::SetAllocator(c10::kCUDA, Proxy::instance);
  });
}

// Before a replay from this pool.
int graphmem_torch_reclaim(uint64_t first, uint64_t second) {
  return on_each_device([&](Device& device) {
    if (device.pools.find({first, second})) device.reclaim_graphs();
  });
}

// Does what can fail before a capture. PyTorch does not recover from a failure once it has begun one.
int graphmem_torch_prepare(int index) {
  return guarded([&] {
    Proxy::instance->with_retry(index, [](Device& device) {
      device.open();
      device.reclaim_graphs();
    });
  });
}

int graphmem_torch_protect(uint64_t first, uint64_t second) {
  return on_each_device([&](Device& device) {
    if (Pool* pool = device.pools.find({first, second})) pool->is_protected = true;
  });
}

int graphmem_torch_begin_loan(int index) {
  return guarded([&] {
    Proxy::instance->with(index, [](Device& device) {
      device.check_awake();
      device.lend_all();
      device.loans += 1;
    });
  });
}

int graphmem_torch_end_loan(int index) {
  return guarded([&] {
    const bool is_last = Proxy::instance->with(index, [](Device& device) { return --device.loans == 0; });
    if (is_last) Proxy::instance->with_retry(index, [](Device& device) { device.end_loan(); });
  });
}

// After a replay has finished.
int graphmem_torch_check() {
  return on_each_device([](Device& device) { device.check_guards(); });
}

int graphmem_torch_trim() {
  return on_each_device([](Device& device) {
    device.lend_all();
    device.release_idle();
  });
}

int graphmem_torch_pause() {
  return on_each_device([](Device& device) { device.pause(); });
}

int graphmem_torch_resume() {
  return on_each_device([](Device& device) { device.resume(); });
}

}  // extern "C"
#pragma GCC visibility pop
