#include "agent/root/container/runtime.h"

#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

constexpr std::size_t kMostLastWords = 1000;
constexpr off_t kMostOutputBytes = 64 * kKiB;

// Going on under the wrong user would be worse than a lost job.
void require_switch(bool succeeded) {
  if (!succeeded) _exit(EXIT_FAILURE);
}

}  // namespace

std::string last_words(std::string_view output) {
  std::string plain;
  for (std::size_t at = 0; at < output.size(); ++at) {
    if (output.substr(at).starts_with("\x1b[")) {
      at = std::min(output.find('m', at), output.size());
    } else {
      plain += output[at];
    }
  }
  const std::string line = join(split(plain, kWhitespace), " ");
  return printable(line.size() > kMostLastWords ? "..." + line.substr(line.size() - kMostLastWords) : line);
}

Result<Fd> make_output_file() {
  Fd file(memfd_create("output", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot make a file in memory");
  return file;
}

std::string read_output_file(int file) {
  const off_t size = std::max<off_t>(lseek(file, 0, SEEK_END), 0);
  std::string text(std::min(size, kMostOutputBytes), '\0');
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), size - std::ssize(text)), 0));
  return text;
}

Result<std::vector<std::string>> present_scratch_mounts(const ContainerJob& job) {
  std::vector<std::string> present;
  for (const std::string& mount : job.spec.container->view.scratch_mounts) {
    const Result<Fd> folder = open_folder_below(job.sandbox.folder.get(), mount);
    if (!folder && folder.error().code != ENOENT)
      return fail("the sandbox's folder for {} is no longer a folder", printable(mount));
    if (folder) present.push_back(mount);
  }
  return present;
}

ActingAs::ActingAs(const Account& account) {
  if (geteuid() == account.uid) return;
  require_switch(setgroups(account.groups.size(), account.groups.data()) == 0 && setegid(account.gid) == 0 &&
                 seteuid(account.uid) == 0);
}

ActingAs::~ActingAs() {
  if (geteuid() == getuid()) return;
  require_switch(seteuid(getuid()) == 0 && setegid(getgid()) == 0 && setgroups(0, nullptr) == 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a change of user clears it
}

}  // namespace startd::root
