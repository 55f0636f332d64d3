#include "agent/daemon/claims/streams.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "agent/job/running/remote_calls.h"
#include "agent/loop/background.h"
#include "probes/base/text.h"

namespace startd::daemon {
namespace {

// How far the memory file may run ahead of whoever reads it.
constexpr std::int64_t kStreamBacklog = kMiB;
// Space is given back in such steps, and one step late: a pipe still refers to the pages that it was given,
// and an access point that has crashed may have lost what it wrote last.
constexpr std::int64_t kStreamTrimStep = 256 * kKiB;
// Lets a job that writes line by line cost one call for many lines.
constexpr std::chrono::milliseconds kStreamPause{20};

}  // namespace

class Streams::Stream {
 public:
  Stream(Streams& all, std::string file, std::vector<std::string> numbers)
      : all_(all), file_(std::move(file)), numbers_(std::move(numbers)) {}

  bool is_input() const { return numbers_.at(0) == "0"; }
  bool is_open() const { return base_.has_value(); }
  bool is_done() const { return is_done_; }

  Result<> make(bool append) {
    appends_ = append;
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
    io_ = {};
    moving_.reset();
    calls_ = std::make_unique<loop::Lifetime>();
    ours_ = std::make_shared<Fd>(ends[is_input() ? 1 : 0]);
    theirs_.reset(ends[is_input() ? 0 : 1]);
    fchmod(theirs_.get(), 0666);  // the job may open /dev/stdout
    buffer_ = std::make_shared<Fd>(memfd_create("stream", MFD_CLOEXEC));
    if (!*buffer_) return fail_errno("cannot make a memory file");
    is_calling_ = is_done_ = has_read_all_ = false;
    trimmed_ = 0;
    watch();
    return {};
  }

  Fields pack(Parcel& parcel) const {
    Fields notes;
    notes.add("file", file_).add_list("number", numbers_).add_integer("base", base_.value_or(0));
    parcel.put(notes, "ours", *ours_);
    parcel.put(notes, "theirs", theirs_);
    parcel.put(notes, "buffer", *buffer_);
    return notes;
  }

  void unpack(Parcel& parcel, const Fields& notes) {
    base_ = notes.integer("base").value_or(0);
    ours_ = std::make_shared<Fd>(parcel.take(notes, "ours"));
    theirs_ = parcel.take(notes, "theirs");
    buffer_ = std::make_shared<Fd>(parcel.take(notes, "buffer"));
    is_done_ = !*ours_;
    // All that is still in the buffer goes again.
    if (!is_input()) sent_ = trimmed_ = std::max<off_t>(lseek(buffer_->get(), 0, SEEK_DATA), 0);
    if (!is_done_) watch();
  }

  Result<> lend(root::SupervisorLink& supervisor, guard::JobSpec& spec) {
    if (is_input()) TRY(make(false));
    for (const std::string& number : numbers_) {
      Fd copy = Fd::copy_of(theirs_.get());
      if (!copy) return fail_errno("cannot copy a descriptor");
      supervisor.lend_stream(number[0] - '0', std::move(copy));
      (number == "0" ? spec.input : number == "1" ? spec.output : spec.error).clear();
    }
    advance();
    return {};
  }

  void change_shadow() {
    calls_ = std::make_unique<loop::Lifetime>();
    is_calling_ = false;
    remote_.reset();
    sent_ = trimmed_;
    advance();
  }

  void advance() {
    if (is_input() && all_.is_flushing_) is_done_ = true;
    if (is_done_) return void(io_ = {});
    const std::int64_t size = buffered();
    const std::int64_t taken = is_input() ? lseek(buffer_->get(), 0, SEEK_CUR) : sent_;
    const bool may_move = !moving_ && !pause_.pending();
    io_.want({.readable = !is_input() && may_move && size - taken < kStreamBacklog,
              .writable = is_input() && may_move && taken < size});
    trim(taken);
    if (is_input() && has_read_all_ && taken == size && !moving_) return end_input();
    if (is_calling_ || all_.shadow_ == nullptr) return;
    if (!remote_) return open_remote();
    if (is_input()) return !has_read_all_ && size - taken < kStreamBacklog ? fetch(size) : void();
    if (taken < size) return send(std::min(size - taken, job::remote::kChunkBytes));
    if (all_.is_flushing_ && !moving_ && !is_readable(ours_->get())) sync();
  }

 private:
  using Answer = pool::RemoteAnswer;

  std::int64_t buffered() const {
    struct stat status {};
    return fstat(buffer_->get(), &status) == 0 ? status.st_size : 0;
  }

  void watch() {
    io_ = loop::IoWatch(all_.loop_, ours_->get(), {}, [this](loop::IoWatch::Events) { move(); });
  }

  // In a thread, since the job can hold the pipe's lock for as long as it likes.
  void move() {
    io_.want({});
    const auto work = [pipe = ours_, buffer = buffer_, to_job = is_input(),
                       end = loff_t{buffered()}]() mutable {
      const ssize_t count =
          to_job ? splice(buffer->get(), nullptr, pipe->get(), nullptr, kStreamBacklog, SPLICE_F_NONBLOCK)
                 : splice(pipe->get(), nullptr, buffer->get(), &end, kStreamBacklog, SPLICE_F_NONBLOCK);
      return count < 0 ? -errno : count;
    };
    moving_ = loop::in_background(all_.loop_, work, [this](ssize_t count) {
      moving_.reset();
      if (count < 0 && count != -EAGAIN) return give_up(static_cast<int>(-count));
      if (count < job::remote::kChunkBytes && !all_.is_flushing_)
        pause_ = loop::Timer(all_.loop_, kStreamPause, [this] { advance(); });
      advance();
    });
  }

  void trim(std::int64_t taken) {
    const std::int64_t end = (taken / kStreamTrimStep - 1) * kStreamTrimStep;
    if (end <= trimmed_) return;
    fallocate(buffer_->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, end);
    trimmed_ = end;
  }

  void call(wire::MessageWriter request, std::function<void(Answer&)> then, int harmless_error = -1) {
    is_calling_ = true;
    all_.shadow_->call(std::move(request), [this, is_current = calls_->watch(), next = std::move(then),
                                            harmless_error](Result<Answer> answer) {
      if (!is_current) return;
      is_calling_ = false;
      if (!answer && answer.error().code == harmless_error) answer = Answer{0, wire::MessageReader("")};
      if (!answer) return give_up(answer.error().code);
      next(*answer);
      advance();
      all_.check_progress();
    });
  }

  void open_remote() {
    using namespace job::remote;
    const int flags = is_input() ? kRead : kWrite | kCreate | (base_ || appends_ ? 0 : kTruncate);
    call(job::remote::open(file_, flags, 0666), [this](Answer& opened) {
      remote_ = opened.result;
      if (base_) return;
      if (!appends_ || is_input()) return void(base_ = 0);
      call(seek_end(*remote_), [this](Answer& end) { base_ = end.result; });
    });
  }

  void send(std::int64_t count) {
    std::string bytes(count, '\0');
    if (pread(buffer_->get(), bytes.data(), bytes.size(), sent_) != count) return give_up(EIO);
    call(job::remote::write(*remote_, bytes, *base_ + sent_), [this, count](Answer& written) {
      if (written.result == 0) return give_up(EIO);
      sent_ += std::min(written.result, count);
    });
  }

  // A file such as a device cannot be synced.
  void sync() {
    call(
        job::remote::sync(*remote_), [this](Answer&) { is_done_ = true; }, EINVAL);
  }

  void fetch(std::int64_t offset) {
    call(job::remote::read(*remote_, job::remote::kChunkBytes, offset), [this, offset](Answer& read) {
      has_read_all_ = read.result == 0;
      const Result<std::string_view> bytes = read.rest.bytes(read.result);
      if (!bytes || pwrite(buffer_->get(), bytes->data(), bytes->size(), offset) != read.result) give_up(EIO);
    });
  }

  // The job sees the end once the supervisor's copy is closed too.
  void end_input() {
    is_done_ = true;
    io_ = {};
    ours_ = std::make_shared<Fd>();
    all_.events_.changed();
  }

  void give_up(int code) {
    is_done_ = true;
    io_ = {};
    all_.events_.failed(
        {is_input() ? job::hold_code::kUnableToOpenInputStream : job::hold_code::kUnableToOpenOutputStream,
         code,
         fmt::format("cannot stream {} {}: {} (errno {})", is_input() ? "from" : "to", printable(file_),
                     std::strerror(code), code)});
    all_.check_progress();
  }

  Streams& all_;
  std::string file_;
  std::vector<std::string> numbers_;  // of the job's descriptors
  bool appends_ = false;
  std::optional<std::int64_t> base_;  // the stream's start in the file

  std::shared_ptr<Fd> ours_;  // of the pipe
  Fd theirs_;
  // For input, its position is what the job has been given.
  std::shared_ptr<Fd> buffer_;
  std::int64_t sent_ = 0;
  std::int64_t trimmed_ = 0;
  bool has_read_all_ = false;
  bool is_done_ = false;

  std::optional<std::int64_t> remote_;
  bool is_calling_ = false;
  std::unique_ptr<loop::Lifetime> calls_ = std::make_unique<loop::Lifetime>();
  std::optional<loop::Background> moving_;
  loop::IoWatch io_;
  loop::Timer pause_;
};

Streams::Streams(loop::EventLoop& loop, Events events) : loop_(loop), events_(std::move(events)) {}

Streams::~Streams() = default;

Result<> Streams::open(const job::StreamNames& files, bool append, std::function<void()> done) {
  const auto add = [&](const std::string& file, std::vector<std::string> numbers) {
    return file.empty() ? Result<>() : streams_.emplace_back(*this, file, std::move(numbers)).make(append);
  };
  const bool share_a_file = files.output == files.error;
  Result<> made = add(files.input, {"0"});
  if (made) made = share_a_file ? add(files.output, {"1", "2"}) : add(files.output, {"1"});
  if (made && !share_a_file) made = add(files.error, {"2"});
  if (!made) {
    streams_.clear();
    return made;
  }
  when_open_ = std::move(done);
  for (Stream& stream : streams_) stream.advance();
  check_progress();
  return {};
}

void Streams::pack(Parcel& parcel) const {
  for (const Stream& stream : streams_) parcel.notes.add("stream", stream.pack(parcel).encode());
}

void Streams::unpack(Parcel& parcel) {
  for (const std::string& bytes : parcel.notes.list("stream")) {
    const Fields notes = Fields::decode(bytes).value_or({});
    if (notes.has("number"))
      streams_.emplace_back(*this, notes.text("file"), notes.list("number")).unpack(parcel, notes);
  }
}

void Streams::set_shadow(pool::ShadowLink* shadow) {
  shadow_ = shadow;
  for (Stream& stream : streams_) stream.change_shadow();
}

Result<> Streams::lend(root::SupervisorLink& supervisor, guard::JobSpec& spec) {
  for (Stream& stream : streams_) TRY(stream.lend(supervisor, spec));
  return {};
}

void Streams::flush(std::function<void()> done) {
  is_flushing_ = true;
  when_flushed_ = std::move(done);
  for (Stream& stream : streams_) stream.advance();
  check_progress();
}

void Streams::check_progress() {
  if (when_open_ && std::ranges::all_of(streams_, &Stream::is_open)) std::exchange(when_open_, nullptr)();
  if (when_flushed_ && std::ranges::all_of(streams_, &Stream::is_done))
    std::exchange(when_flushed_, nullptr)();
}

}  // namespace startd::daemon
