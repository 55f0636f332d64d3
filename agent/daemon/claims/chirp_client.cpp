#include "agent/daemon/claims/chirp_client.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "agent/job/running/remote_calls.h"
#include "agent/pool/wire/crypto.h"
#include "probes/base/text.h"

namespace startd::daemon {

namespace chirp = job::chirp;
namespace remote = job::remote;
using ChirpAction = chirp::Request::Action;

ChirpClient::ChirpClient(ChirpProxy& proxy, Fd socket)
    : proxy_(proxy),
      socket_(std::move(socket)),
      when_ready_([this] { read_request(); }),
      io_(proxy.loop_, socket_.get(), {.readable = true}, [this](loop::IoWatch::Events) {
        io_.want({});
        std::exchange(when_ready_, nullptr)();
      }) {}

Fields ChirpClient::pack(Parcel& parcel) const {
  Fields notes;
  parcel.put(notes, "socket", socket_);
  for (const std::int64_t file : files_) notes.add_integer("file", file);
  notes.add_flag("committed", is_committed_);
  return notes;
}

std::unique_ptr<ChirpClient> ChirpClient::unpack(ChirpProxy& proxy, Parcel& parcel, const Fields& notes) {
  Fd socket = parcel.take(notes, "socket");
  if (!socket || notes.flag("committed")) {
    shutdown(socket.get(), SHUT_RDWR);
    return nullptr;
  }
  auto client = std::make_unique<ChirpClient>(proxy, std::move(socket));
  client->is_known_ = true;
  for (const std::string& file : notes.list("file")) client->files_.insert(parse_integer(file).value_or(-1));
  return client;
}

void ChirpClient::read_request() {
  io_.want({});
  std::array<char, 4096> buffer;
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_PEEK);
  if (count == 0 || (count < 0 && errno != EAGAIN)) return hang_up();
  const std::string_view seen(buffer.data(), std::max<ssize_t>(count, 0));
  const std::size_t end = seen.find('\n');
  partial_line_ += seen.substr(0, end);
  line_in_socket_ = std::min(end, seen.size()) + (end == std::string_view::npos ? 0 : 1);
  if (partial_line_.size() > chirp::kMaxLineBytes)
    return send(chirp::number_answer(chirp::kTooBig), [this] { hang_up(); });
  if (end == std::string_view::npos) {
    take_line();
    return when_ready({.readable = true}, [this] { read_request(); });
  }
  request_ = chirp::parse_request(std::exchange(partial_line_, ""),
                                  is_known_ ? proxy_.job_.rights : chirp::Rights());
  if (!request_)
    return answer(chirp::number_answer(is_known_ ? chirp::kInvalidRequest : chirp::kNotAuthenticated));
  serve();
}

void ChirpClient::serve() {
  const ChirpAction action = request_->action;
  if (action == ChirpAction::cookie || action == ChirpAction::version || action == ChirpAction::set_delayed ||
      action == ChirpAction::get_delayed)
    return serve_locally();
  turn_ = {};
  if (proxy_.shadow_ == nullptr || !take_turn()) return;
  if (!request_->is_repeatable) {
    is_committed_ = true;
    proxy_.job_.changed();
    take_line();
  }
  // The shadow would take any number, also that of its own log.
  if (!request_->file || files_.contains(*request_->file)) return serve_by_shadow();
  write_from_job({.left = request_->body_bytes, .error = EBADF},
                 [this](const Transfer&) { answer(chirp::error_answer(EBADF)); });
}

// Some requests are held whole in our memory. A job has one large one at a time.
bool ChirpClient::take_turn() {
  constexpr std::int64_t kLargeBytes = 256 << 10;
  const bool is_held_whole =
      request_->action == ChirpAction::read || request_->verb == "sread" || request_->verb == "swrite";
  if (holds_much_ || !is_held_whole || request_->numbers[1] <= kLargeBytes) return true;
  holds_much_ = std::ranges::none_of(proxy_.clients_, &ChirpClient::holds_much_);
  if (!holds_much_) turn_ = loop::Timer(proxy_.loop_, std::chrono::milliseconds(50), [this] { serve(); });
  return holds_much_;
}

void ChirpClient::serve_locally() {
  constexpr int kProtocolVersion = 2;
  const std::vector<std::string>& words = request_->words;
  if (request_->action == ChirpAction::version) return answer(chirp::number_answer(kProtocolVersion));
  if (request_->action == ChirpAction::cookie) {
    if (!wire::same_secret(words[0], proxy_.cookie_)) {
      take_line();
      return send(chirp::number_answer(chirp::kNotAuthenticated), [this] { hang_up(); });
    }
    is_known_ = true;
  } else if (request_->action == ChirpAction::get_delayed) {
    const classad::Expr* value = proxy_.delayed_.find(words[0]);
    if (value == nullptr) value = proxy_.job_.attribute(words[0]);
    return answer(value != nullptr ? chirp::bytes_answer(value->to_string()) : chirp::error_answer(ENOENT));
  } else if (const Result<> set = chirp::set_delayed(proxy_.delayed_, words[0], words[1], proxy_.job_.site);
             !set) {
    // HTCondor's answer, which its clients take for a success. Scripts rely on that.
    proxy_.warn(fmt::format("its delayed attribute {} is not set: {}", printable(words[0].substr(0, 80)),
                            set.error().message));
    return answer(set.error().code == ENAMETOOLONG ? chirp::error_answer(ENAMETOOLONG)
                                                   : chirp::number_answer(1));
  }
  proxy_.job_.changed();
  answer(chirp::number_answer(0));
}

void ChirpClient::serve_by_shadow() {
  const std::vector<std::int64_t>& numbers = request_->numbers;
  const auto report = [this](const Transfer& written) {
    answer(written.error != 0 ? chirp::error_answer(written.error) : chirp::number_answer(written.done));
  };
  switch (request_->action) {
    case ChirpAction::open:
      return open_file(chirp::open_flags(request_->words[1]), numbers[2], [this](std::int64_t file) {
        proxy_.job_.changed();
        call(remote::status(file), [this, file](pool::RemoteAnswer& status) {
          answer(chirp::number_answer(file) + chirp::status_line(status.rest).value_or("\n"));
        });
      });
    case ChirpAction::close: return close_file(numbers[0], [this] { answer(chirp::number_answer(0)); });
    case ChirpAction::read:
      return read_into(
          "", {numbers[0], std::min(numbers[1], chirp::kMaxLength), numbers.size() > 2 ? numbers[2] : -1});
    case ChirpAction::write:
      return write_from_job({numbers[0], numbers[1], numbers.size() > 2 ? numbers[2] : -1}, report);
    case ChirpAction::get_file:
      return open_file(remote::kRead, 0, [this](std::int64_t file) {
        // A folder can be opened, but not read.
        const Failed fail_closed = [this, file](int code) {
          close_file(file, [this, code] { answer(chirp::error_answer(code)); });
        };
        const Answered measure = [this, file, fail_closed](pool::RemoteAnswer&) {
          call(
              remote::seek_end(file),
              [this, file](pool::RemoteAnswer& end) {
                send(chirp::number_answer(end.result), [this, file, size = end.result] {
                  send_file({file, size, 0});
                });
              },
              fail_closed);
        };
        call(remote::read(file, 1, 0), measure, fail_closed);
      });
    case ChirpAction::put_file:
      return open_file(remote::kWrite | remote::kCreate | remote::kTruncate, numbers[1],
                       [this, report](std::int64_t file) {
                         send(chirp::number_answer(0), [this, report, file] {
                           write_from_job({file, request_->numbers[2]},
                                          [this, report](const Transfer& written) {
                                            close_file(written.file, [report, written] { report(written); });
                                          });
                         });
                       });
    case ChirpAction::log:
      return proxy_.shadow_->log_text(request_->words[0],
                                      [this, is_current = calls_->watch()](const Result<>&) {
                                        if (is_current) answer(chirp::number_answer(0));
                                      });
    default: return receive(request_->body_bytes, [this](const std::string& body) { relay(body); });
  }
}

void ChirpClient::relay(std::string_view body) {
  call(request_->call(body), [this](pool::RemoteAnswer& done) {
    // The next update would bring the older value back.
    if (request_->verb == "set_job_attr" && proxy_.delayed_.erase(request_->words[0])) proxy_.job_.changed();
    answer(request_->answer(done.result, done.rest).value_or(chirp::error_answer(EPROTO)));
  });
}

void ChirpClient::open_file(int flags, std::int64_t mode, const std::function<void(std::int64_t)>& then) {
  if (files_.size() >= kMaxOpenFiles) return answer(chirp::error_answer(EMFILE));
  call(remote::open(request_->words[0], flags, mode), [this, then](pool::RemoteAnswer& opened) {
    files_.insert(opened.result);
    then(opened.result);
  });
}

void ChirpClient::close_file(std::int64_t file, const Step& then) {
  files_.erase(file);
  call(remote::close(file), [then](pool::RemoteAnswer&) { then(); });
}

void ChirpClient::read_into(std::string bytes, Transfer transfer) {
  const std::int64_t wanted = std::min(transfer.left, remote::kChunkBytes);
  if (wanted == 0) return answer(chirp::bytes_answer(bytes));
  call(remote::read(transfer.file, wanted, transfer.offset),
       [this, all = std::move(bytes), transfer, wanted](pool::RemoteAnswer& read) mutable {
         all += read.rest.bytes(read.result).value_or("");
         transfer.left = read.result == wanted ? transfer.left - wanted : 0;
         if (transfer.offset >= 0) transfer.offset += wanted;
         read_into(std::move(all), transfer);
       });
}

// The size has been announced, so a failure can only be told by hanging up.
void ChirpClient::send_file(Transfer transfer) {
  const std::int64_t wanted = std::min(transfer.left, remote::kChunkBytes);
  if (wanted == 0) return close_file(transfer.file, [this] { answer(""); });
  const Answered pass_on = [this, transfer, wanted](pool::RemoteAnswer& read) {
    const Result<std::string_view> bytes = read.rest.bytes(wanted);
    if (!bytes) return hang_up();
    send(std::string(*bytes), [this, transfer, wanted] {
      send_file({transfer.file, transfer.left - wanted, transfer.offset + wanted});
    });
  };
  call(remote::read(transfer.file, wanted, transfer.offset), pass_on, [this](int) { hang_up(); });
}

// After an error the rest is still taken, so that the connection stays in step.
void ChirpClient::write_from_job(Transfer transfer, const std::function<void(const Transfer&)>& then) {
  const std::int64_t count = std::min(transfer.left, remote::kChunkBytes);
  if (count == 0) return then(transfer);
  receive(count, [this, transfer, count, then](const std::string& bytes) {
    const auto go_on = [this, transfer, count, then](int error) {
      write_from_job({transfer.file, transfer.left - count,
                      transfer.offset < 0 ? -1 : transfer.offset + count, transfer.done + count, error},
                     then);
    };
    if (transfer.error != 0) return go_on(transfer.error);
    call(
        remote::write(transfer.file, bytes, transfer.offset),
        [go_on, count](pool::RemoteAnswer& written) { go_on(written.result == count ? 0 : ENOSPC); },
        [go_on](int code) { go_on(code != 0 ? code : EIO); });
  });
}

void ChirpClient::call(wire::MessageWriter request, Answered then, Failed failed) {
  proxy_.shadow_->call(
      std::move(request), [this, is_current = calls_->watch(), next = std::move(then),
                           otherwise = std::move(failed)](Result<pool::RemoteAnswer> result) {
        if (!is_current) return;
        if (result) return next(*result);
        otherwise ? otherwise(result.error().code) : answer(chirp::error_answer(result.error().code));
      });
}

void ChirpClient::change_shadow() {
  calls_ = std::make_unique<loop::Lifetime>();
  if (is_committed_) return hang_up();
  if (request_) serve();
}

void ChirpClient::receive(std::size_t count, std::function<void(std::string)> then, std::string bytes) {
  if (bytes.size() == count) return then(std::move(bytes));
  when_ready({.readable = true}, [this, count, next = std::move(then), all = std::move(bytes)]() mutable {
    std::string more(std::min<std::size_t>(count - all.size(), remote::kChunkBytes), '\0');
    const ssize_t got = recv(socket_.get(), more.data(), more.size(), 0);
    if (got == 0 || (got < 0 && errno != EAGAIN)) return hang_up();
    all.append(more, 0, std::max<ssize_t>(got, 0));
    receive(count, std::move(next), std::move(all));
  });
}

void ChirpClient::send(std::string bytes, Step then) {
  const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) return hang_up();
  if (bytes.erase(0, std::max<ssize_t>(count, 0)).empty()) return then();
  when_ready({.writable = true}, [this, rest = std::move(bytes), next = std::move(then)]() mutable {
    send(std::move(rest), std::move(next));
  });
}

void ChirpClient::when_ready(loop::IoWatch::Events events, Step then) {
  when_ready_ = std::move(then);
  io_.want(events);
}

void ChirpClient::take_line() {
  if (line_in_socket_ > 0) recv(socket_.get(), nullptr, std::exchange(line_in_socket_, 0), MSG_TRUNC);
}

void ChirpClient::answer(std::string bytes) {
  request_.reset();
  take_line();
  send(std::move(bytes), [this] {
    holds_much_ = false;
    if (std::exchange(is_committed_, false)) proxy_.job_.changed();
    when_ready({.readable = true}, [this] { read_request(); });
  });
}

// The supervisor has a copy of the socket.
void ChirpClient::hang_up() {
  shutdown(socket_.get(), SHUT_RDWR);
  for (const std::int64_t file : files_) {
    if (proxy_.shadow_ != nullptr) proxy_.shadow_->call(remote::close(file), nullptr);
  }
  proxy_.remove(*this);
}

}  // namespace startd::daemon
