// stream_input, stream_output and stream_error: pipes between a job and files on its access point.
//
// Between pipe and shadow lies a memory file, in which each byte has its offset in the stream. splice() moves
// bytes and counts them in one step, and the shadow is always told the offset. So wherever a daemon dies, the
// next one neither loses a byte nor doubles one. A slow shadow fills the pipe, and only that job waits.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "agent/daemon/claims/parcel.h"
#include "agent/daemon/claims/supervision.h"
#include "agent/job/hold.h"
#include "agent/job/job_ad.h"
#include "agent/pool/links/shadow_link.h"

namespace startd::daemon {

class Streams {
 public:
  // No callback may destroy the streams.
  struct Events {
    std::function<void()> changed;  // pack() would give something else
    std::function<void(job::Hold)> failed;
  };

  Streams(loop::EventLoop& loop, Events events);
  ~Streams();
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  // Calls back, perhaps at once, when the shadow has opened the files. Without `append` they start empty.
  Result<> open(const job::StreamNames& files, bool append, std::function<void()> done);
  void unpack(Parcel& parcel);
  void pack(Parcel& parcel) const;
  bool empty() const { return streams_.empty(); }

  // Null while there is none. Calls that were under way are made again.
  void set_shadow(pool::ShadowLink* shadow);
  // For each start of the job's program, which reads its input from the beginning.
  Result<> lend(root::SupervisorLink& supervisor, guard::JobSpec& spec);
  // Once the job has no process left. Calls back, perhaps at once, when all output is on the shadow's disk.
  void flush(std::function<void()> done);

 private:
  class Stream;

  void check_progress();

  loop::EventLoop& loop_;
  Events events_;
  pool::ShadowLink* shadow_ = nullptr;
  std::list<Stream> streams_;
  std::function<void()> when_open_;
  std::function<void()> when_flushed_;
  bool is_flushing_ = false;
};

}  // namespace startd::daemon
