// One connection to a ChirpProxy. It has one request under way, and holds at most one answer in memory.
//
// Whatever reads, answers or calls may end by destroying the client, so it comes last in its function.
#pragma once

#include <set>

#include "agent/daemon/claims/chirp_proxy.h"

namespace startd::daemon {

class ChirpClient {
 public:
  static constexpr std::size_t kMaxOpenFiles = 64;

  ChirpClient(ChirpProxy& proxy, Fd socket);
  // Null if it was left in the middle of a request.
  static std::unique_ptr<ChirpClient> unpack(ChirpProxy& proxy, Parcel& parcel, const Fields& notes);
  Fields pack(Parcel& parcel) const;

  bool is_known() const { return is_known_; }
  void read_request();
  void change_shadow();
  void forget_files() { files_.clear(); }

 private:
  using Step = std::function<void()>;
  using Answered = std::function<void(pool::RemoteAnswer&)>;
  using Failed = std::function<void(int code)>;

  // A read or write of any length, made of calls of a limited one.
  struct Transfer {
    std::int64_t file = 0;
    std::int64_t left = 0;
    std::int64_t offset = -1;
    std::int64_t done = 0;
    int error = 0;
  };

  void serve();
  bool take_turn();
  void serve_locally();
  void serve_by_shadow();
  void relay(std::string_view body);
  void open_file(int flags, std::int64_t mode, const std::function<void(std::int64_t)>& then);
  void close_file(std::int64_t file, const Step& then);
  void read_into(std::string bytes, Transfer transfer);
  void send_file(Transfer transfer);
  void write_from_job(Transfer transfer, const std::function<void(const Transfer&)>& then);

  void call(wire::MessageWriter request, Answered then, Failed failed = nullptr);
  void receive(std::size_t count, std::function<void(std::string)> then, std::string bytes = "");
  void send(std::string bytes, Step then);
  void when_ready(loop::IoWatch::Events events, Step then);
  void take_line();
  void answer(std::string bytes);
  void hang_up();

  ChirpProxy& proxy_;
  Fd socket_;
  bool is_known_ = false;
  std::set<std::int64_t> files_;

  std::string partial_line_;
  std::size_t line_in_socket_ = 0;  // bytes
  std::optional<job::chirp::Request> request_;
  bool is_committed_ = false;  // to a request that cannot be served anew
  bool holds_much_ = false;
  loop::Timer turn_;

  Step when_ready_;
  loop::IoWatch io_;
  std::unique_ptr<loop::Lifetime> calls_ = std::make_unique<loop::Lifetime>();
};

}  // namespace startd::daemon
