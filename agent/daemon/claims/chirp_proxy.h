// Serves one job's Chirp requests, on a loopback port of its own, to whoever has the cookie from its sandbox.
//
// Port and connections outlive the daemon. A request stays in its socket until it is answered, so the next
// daemon serves it anew. Only one that must not be done twice costs its connection then.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "agent/daemon/claims/parcel.h"
#include "agent/job/running/chirp.h"
#include "agent/pool/links/shadow_link.h"

namespace startd::daemon {

class ChirpClient;

class ChirpProxy {
 public:
  static constexpr std::size_t kMaxClients = 64;
  static constexpr std::size_t kMaxStrangers = 16;  // that have not given the cookie; the oldest is dropped

  struct Job {
    std::string label;  // for the log
    job::chirp::Settings site;
    job::chirp::Rights rights;
    std::function<const classad::Expr*(const std::string& name)> attribute;  // null if it has none
    std::function<void()> changed;  // pack() would give something else
  };

  ChirpProxy(loop::EventLoop& loop, Job job);
  ~ChirpProxy();
  ChirpProxy(const ChirpProxy&) = delete;
  ChirpProxy& operator=(const ChirpProxy&) = delete;

  // Gives the content of .chirp.config.
  Result<std::string> listen();
  // Listens on that new TCP socket instead, at the same port.
  Result<> move_to(Fd listener);
  void unpack(Parcel& parcel);
  void pack(Parcel& parcel) const;

  // Null while there is none; requests that need it wait.
  void set_shadow(pool::ShadowLink* shadow);
  // The files that the job had open were another shadow's.
  void forget_files();
  const classad::Ad& delayed_attributes() const { return delayed_; }

 private:
  friend class ChirpClient;

  Result<> listen_on(Fd listener, std::uint16_t port);
  void watch();
  // Once for each job.
  void warn(const std::string& text);
  void accept_client();
  void remove(const ChirpClient& client);

  loop::EventLoop& loop_;
  Job job_;
  bool has_warned_ = false;
  pool::ShadowLink* shadow_ = nullptr;
  std::string cookie_;
  classad::Ad delayed_;
  Fd listener_;
  loop::IoWatch io_;
  loop::Timer pause_;
  std::list<std::unique_ptr<ChirpClient>> clients_;
};

}  // namespace startd::daemon
