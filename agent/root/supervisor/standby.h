// Lets a process that has done its work wait a moment for more, which is much cheaper than a new fork.
//
// Work is either taken or refused, never lost: a process that stops waiting closes its socket for reading
// first, and then looks once more.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>

#include "probes/base/channel.h"

namespace startd::root {

// Nothing if none came in time, or if the other end is gone.
std::optional<ChannelMessage> await_more_work(Channel& employer, double seconds);
// Sends copies of the descriptors. After false, the channel is of no more use.
bool hand_over_work(Channel& idle, const Fields& work, std::initializer_list<int> fds);

// Where idle supervisors report to the keeper. It reads the reports only when it has a use for them.
class IdleSupervisors {
 public:
  static Result<IdleSupervisors> create();

  // For report_idle(), in the keeper's children.
  int entrance() const { return entrance_.get(); }
  // The channel to a supervisor that has reported under this key.
  std::optional<Channel> take(const std::string& key);
  // Call when a supervisor with this key has ended.
  void forget_if_gone(const std::string& key);

 private:
  IdleSupervisors(Fd entrance, Fd reports) : entrance_(std::move(entrance)), reports_(std::move(reports)) {}
  void read_reports();

  Fd entrance_;
  Channel reports_;
  std::map<std::string, Channel> idle_;
};

// The channel for await_more_work().
Result<Channel> report_idle(int entrance, const std::string& key);

}  // namespace startd::root
