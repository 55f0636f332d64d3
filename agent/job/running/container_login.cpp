#include "agent/job/running/container_login.h"

#include <sys/wait.h>

#include <algorithm>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::chrono::seconds kEntryTime{60};
constexpr int kCommandNotFound = 127;

const std::vector<std::string> kSftpServers = {"/usr/lib/openssh/sftp-server",
                                               "/usr/libexec/openssh/sftp-server", "/usr/lib/ssh/sftp-server",
                                               "/usr/libexec/ssh/sftp-server", "/usr/libexec/sftp-server"};

// sshd starts its command through the account's shell, which would read start-up files in a HOME that the job
// can write to.
constexpr std::string_view kContainedSshdOptions = R"(SetEnv HOME=/nonexistent
PermitUserRC no
PermitUserEnvironment no
UsePAM no
X11Forwarding no
AllowAgentForwarding no
AllowStreamLocalForwarding no
PermitTunnel no
PrintMotd no
)";

// Given TERM and the command. No login shell: /etc/profile would undo the image's PATH.
constexpr std::string_view kScriptInside = R"(user={0} slot={1}
export USER="${{USER-$user}}" LOGNAME="${{LOGNAME-$user}}" _CONDOR_SLOT_NAME="$slot" PATH="$PATH:/bin:/usr/bin"
[ -z "$1" ] || export TERM="$1"
[ -z "$2" ] || for shell in /bin/bash /bin/sh; do [ ! -x $shell ] || exec $shell -c "$2"; done
echo "Welcome to $slot!"
[ -z "$TMOUT" ] || echo "The session ends after $TMOUT idle seconds."
for shell in {2} /bin/bash /bin/sh; do [ ! -x "$shell" ] || SHELL=$shell exec "$shell"; done
)";

std::vector<std::string> command_inside(const std::string& folder, std::string script) {
  return {folder + "/" + guard::Lodge::kVisitor, "--visit", folder, "/bin/sh", "-c", std::move(script), "sh"};
}

std::string shell_words(std::vector<std::string> words) {
  for (std::string& word : words) word = shell_quoted(word);
  return join(words, " ");
}

}  // namespace

std::string shell_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return quoted + "'";
}

std::string ContainerLogin::start_script(const SshSession& session, const std::string& user) const {
  std::string inside = fmt::format(kScriptInside, shell_quoted(user), shell_quoted(session.slot),
                                   shell_words(split(session.shells, ",")));
  std::erase(inside, '\0');
  return fmt::format("exec {} \"$TERM\" \"$SSH_ORIGINAL_COMMAND\"\n",
                     shell_words(command_inside(folder, std::move(inside))));
}

std::string ContainerLogin::sshd_options(std::string_view of_site) const {
  std::string text(kContainedSshdOptions);
  if (!has_jobs_network) text += "AllowTcpForwarding no\n";
  if (!sftp_server.empty()) text += fmt::format("Subsystem sftp {}\n", sftp_server);
  // These two add to what came before. The variables would reach the shell outside, and the programs are the
  // node's.
  for (const std::string& line : split(of_site, "\n")) {
    const std::vector<std::string> words = split(line, " \t\r=\"");
    if (!words.empty() && !equals_nocase(words[0], "AcceptEnv") && !equals_nocase(words[0], "Subsystem"))
      text += line + "\n";
  }
  return text;
}

Result<ContainerLogin> open_container(guard::Lodge& lodge) {
  const Fd folder = TRY(open_at(AT_FDCWD, lodge.folder, O_PATH | O_DIRECTORY));
  std::vector<Fd> listener;
  listener.push_back(TRY(listen_unix(folder.get(), guard::Lodge::kSocket, 0600)));
  TRY(in_context("the job's container does not answer",
                 Channel(Fd::copy_of(lodge.usher.get()))
                     .send_blocking(Fields().add_flag("listener", true), std::move(listener))));

  const std::string search =
      fmt::format("for p in {}; do [ ! -x $p ] || {{ echo $p; break; }}; done", join(kSftpServers, " "));
  const ProgramEnd end =
      TRY(run_program({.arguments = command_inside(lodge.folder, search), .time_limit = kEntryTime}));
  if (WIFEXITED(end.wait_status) && WEXITSTATUS(end.wait_status) == kCommandNotFound)
    return fail("the job's container has no /bin/sh");
  if (!end.succeeded())
    return fail("a shell in the job's container {}: {}", end.describe(), trim(end.output));
  const auto found = std::ranges::find(kSftpServers, trim(end.output));
  return ContainerLogin{lodge.folder, lodge.has_jobs_network, found == kSftpServers.end() ? "" : *found};
}

}  // namespace startd::job
