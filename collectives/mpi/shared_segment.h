// Memory that the processes of one host share.
#pragma once

#include <cstdint>
#include <string>

#include "tensor/tensor.h"

namespace partita {

// A file in /dev/shm, which has a name only while this object lives. So a job that is killed
// later leaves nothing behind.
class SegmentName {
 public:
  // The name is empty unless /dev/shm has room for `bytes`, and `spare_bytes` more.
  SegmentName(int64_t bytes, int64_t spare_bytes);
  SegmentName(const SegmentName&) = delete;
  SegmentName& operator=(const SegmentName&) = delete;
  ~SegmentName();

  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

// Maps the segment's zeros, or gives null. The caller's own part is allocated now, near its cores,
// since a page that a full /dev/shm cannot supply later would be a SIGBUS.
Buffer MapSegment(const std::string& name, int64_t bytes, int64_t own_offset, int64_t own_bytes);

}  // namespace partita
