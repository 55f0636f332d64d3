// An ssh session with a job in a container.
//
// Images have no sshd, so it runs outside. Its one command takes the owner's inside, and it is allowed
// nothing else that would act on the node.
#pragma once

#include <string>
#include <string_view>

#include "agent/guard/guest.h"
#include "agent/job/running/errand.h"

namespace startd::job {

struct ContainerLogin {
  // For /bin/sh outside.
  std::string start_script(const SshSession& session, const std::string& user) const;
  // With the site's.
  std::string sshd_options(std::string_view of_site) const;

  std::string folder;  // the lodge's
  bool has_jobs_network = false;
  std::string sftp_server;  // in the image, if it has one
};

// Fails unless a shell runs there.
Result<ContainerLogin> open_container(guard::Lodge& lodge);

std::string shell_quoted(std::string_view text);

}  // namespace startd::job
