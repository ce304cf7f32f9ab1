// What stands for a driver's descriptor of a chunk: a small file that says where the chunk's pages are.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>

namespace shared_chunk {

// A part of an open file.
struct Pages {
  int64_t file, offset, size;
};

struct Ticket {
  int64_t mark, process;
  Pages pages;
};
constexpr int64_t kMark = 0x6b6e756863;

// A new descriptor, or -1.
inline int describe(Pages pages) {
  const Ticket ticket{kMark, getpid(), pages};
  const int descriptor = memfd_create("shared chunk", MFD_CLOEXEC);
  return write(descriptor, &ticket, sizeof ticket) == sizeof ticket ? descriptor : -1;
}

// The pages, in a file that is newly open here. Nothing if it is no such descriptor.
inline std::optional<Pages> open_pages(int descriptor) {
  Ticket ticket;
  const bool is_read = pread(descriptor, &ticket, sizeof ticket, 0) == sizeof ticket;
  if (!is_read || ticket.mark != kMark) return std::nullopt;
  const std::string path =
      "/proc/" + std::to_string(ticket.process) + "/fd/" + std::to_string(ticket.pages.file);
  ticket.pages.file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (ticket.pages.file < 0) return std::nullopt;
  return ticket.pages;
}

}  // namespace shared_chunk
