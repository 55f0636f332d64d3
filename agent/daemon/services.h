// What the daemon lends to the claims and jobs that it runs. All of it outlives them.
#pragma once

#include <functional>
#include <string>

#include "agent/daemon/remote_knobs.h"
#include "agent/daemon/store/record_store.h"
#include "agent/job/ending.h"
#include "agent/job/features/list.h"
#include "agent/job/transfer/plugins.h"
#include "agent/loop/event_loop.h"
#include "agent/node/node.h"
#include "probes/base/channel.h"

namespace startd::daemon {

struct Services {
  loop::EventLoop& loop;
  RecordStore& records;
  node::Node node;  // replaced on reconfiguration
  job::Plugins plugins;
  job::Features features;
  std::string jobs_folder;
  bool jobs_can_be_moved = false;  // the kernel lets us disable their sched_setaffinity()
  std::function<void(ChannelMessage)> to_launcher;
  std::function<void(classad::Ad history_entry, const job::Ending&)> job_ended;
  RemoteKnobs remote_knobs;
  std::string spool_folder;
  std::string log_folder;
};

}  // namespace startd::daemon
