// One session of condor_ssh_to_job, in a helper inside the job: new keys, and sshd on the tool's connection.
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "agent/guard/guest.h"
#include "agent/guard/process.h"
#include "agent/job/names.h"
#include "agent/job/running/container_login.h"
#include "agent/job/running/errand.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::chrono::minutes kKeygenTime{2};
constexpr std::size_t kMaxKeyBytes = 32 << 10;

// sshd takes the first value of an option, so a site's template cannot undo these.
constexpr std::string_view kFixedSshdOptions = R"(HostKey "{0}/host_key"
AuthorizedKeysFile "{1}/client_key.pub"
ForceCommand /bin/sh {2}
AuthenticationMethods publickey
StrictModes no
PidFile none
)";
constexpr std::string_view kUsualSshdOptions = "AcceptEnv *\nX11Forwarding yes\nPrintMotd no\n";

std::string with_each_replaced(std::string text, std::string_view mark, std::string_view value) {
  for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += value.size())
    text.replace(at, mark.size(), value);
  return text;
}

// The program and its arguments, with the file in place of %f.
std::vector<std::string> command_for(const std::string& program, const std::vector<std::string>& arguments,
                                     const std::string& file) {
  std::vector<std::string> command = {program};
  for (const std::string& argument : arguments) command.push_back(with_each_replaced(argument, "%f", file));
  return command;
}

std::string first_program(const std::vector<std::string>& paths) {
  const auto found = std::ranges::find_if(paths, [](const std::string& path) {
    return path.starts_with('/') && access(path.c_str(), X_OK) == 0;
  });
  return found == paths.end() ? "" : *found;
}

Result<std::string> make_session_folder(const std::string& sandbox) {
  for (int number = 1; number <= guard::kMostSshSessions; ++number) {
    std::string folder = fmt::format("{}/{}{}", sandbox, guard::kSshFolderPrefix, number);
    if (mkdir(folder.c_str(), 0700) == 0) return folder;
    if (errno != EEXIST) return fail_errno("cannot create {}", folder);
  }
  return fail("the job has {} sessions already", guard::kMostSshSessions);
}

Result<> make_key(const VisitSettings& site, const std::string& file) {
  const ProgramEnd end = TRY(run_program(
      {.arguments = command_for(site.keygen, site.keygen_arguments, file), .time_limit = kKeygenTime}));
  if (end.succeeded()) return {};
  return fail("{} {}: {}", site.keygen, end.describe(), trim(end.output));
}

// sshd gives its command a bare environment, so this script brings the job's.
std::string start_script(const SshSession& session, const std::string& user, const std::string& shell,
                         const std::string& job_pids) {
  std::vector<std::string> variables = {"USER=" + user, "LOGNAME=" + user};
  variables.insert(variables.end(), session.environment.begin(), session.environment.end());
  variables.insert(variables.end(), {"_CONDOR_JOB_PIDS=" + job_pids, "_CONDOR_SLOT_NAME=" + session.slot});
  std::string script;
  for (const std::string& variable : variables) {
    const std::string name = variable.substr(0, variable.find('='));
    // These belong to the session.
    const bool is_sessions =
        name == "TERM" || name == "DISPLAY" || name == "XAUTHORITY" || name.starts_with("SSH_");
    const auto is_plain = [](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
    if (is_sessions || name.empty() || is_digit(name[0]) || !std::ranges::all_of(name, is_plain)) continue;
    script += fmt::format("command export {} 2>/dev/null\n", shell_quoted(variable));
  }
  return script + fmt::format(R"(PATH=$PATH:/bin:/usr/bin
cd {0} 2>/dev/null || cd "$_CONDOR_SCRATCH_DIR"
[ -z "$SSH_ORIGINAL_COMMAND" ] || exec {1} -c "$SSH_ORIGINAL_COMMAND"
echo "Welcome to $_CONDOR_SLOT_NAME!"
echo "Your job is running as process $_CONDOR_JOB_PIDS."
[ -z "$TMOUT" ] || echo "The session ends after $TMOUT idle seconds."
exec {2} -l
)",
                              shell_quoted(session.working_folder),
                              shell_quoted(first_program({"/bin/bash", "/bin/sh"})), shell_quoted(shell));
}

Result<std::string> sshd_options(const VisitSettings& site, const std::string& folder,
                                 const std::optional<ContainerLogin>& container) {
  if (folder.find_first_of("\"\\\n") != std::string::npos)
    return fail("sshd cannot take the path {}", folder);
  std::string text = fmt::format(kFixedSshdOptions, folder, with_each_replaced(folder, "%", "%%"),
                                 shell_quoted(folder + "/start"));
  std::string own = site.config_template.empty() ? "" : TRY(read_file(site.config_template));
  own = with_each_replaced(own, "_INSERT_HOST_KEY_", fmt::format("\"{}/host_key\"", folder));
  own = with_each_replaced(own, "_INSERT_AUTHORIZED_KEYS_FILE_", "none");
  if (container) return text + container->sshd_options(own);
  if (!site.config_template.empty()) return text + own;
  const std::string prefix = std::filesystem::path(site.sshd).parent_path().parent_path();
  const std::string sftp =
      first_program({prefix + "/lib/openssh/sftp-server", prefix + "/libexec/openssh/sftp-server",
                     prefix + "/lib/ssh/sftp-server", prefix + "/libexec/sftp-server"});
  if (!sftp.empty()) text += fmt::format("Subsystem sftp {}\n", sftp);
  return text.append(kUsualSshdOptions);
}

Result<> run_session(Channel& daemon, const SshSession& session, const std::string& folder,
                     const std::string& job_pids) {
  const passwd* account = getpwuid(geteuid());
  if (account == nullptr) return fail("the job's account has no name");
  const std::string real_name = account->pw_name;
  account = getpwnam(std::string(guard::kLoginAlias).c_str());
  if (account == nullptr || account->pw_uid != geteuid()) account = getpwuid(geteuid());
  if (account == nullptr) return fail("the job's account has no name");
  const std::string user = account->pw_name;
  const std::string own_shell = account->pw_shell;
  if (guard::refuses_logins(own_shell)) return fail("the account {} has no login shell on this node", user);
  std::optional<ContainerLogin> container;
  if (std::optional<guard::Lodge>& lodge = guard::lodge_of_this_guest())
    container = TRY(open_container(*lodge));
  std::vector<std::string> shells = split(session.shells, ",");
  shells.insert(shells.end(), {own_shell, "/bin/sh"});

  TRY(make_key(session.site, folder + "/host_key"));
  TRY(make_key(session.site, folder + "/client_key"));
  TRY(replace_file(folder + "/start",
                   container ? container->start_script(session, real_name)
                             : start_script(session, real_name, first_program(shells), job_pids),
                   0600));
  TRY(replace_file(folder + "/sshd_config", TRY(sshd_options(session.site, folder, container)), 0600));
  Fields keys;
  keys.add("user", user).add("host_key", TRY(read_file(folder + "/host_key.pub", kMaxKeyBytes)));
  keys.add("client_key", TRY(read_file(folder + "/client_key", kMaxKeyBytes)));
  unlink((folder + "/client_key").c_str());
  const Fd log = TRY(open_at(AT_FDCWD, folder + "/sshd.log", O_WRONLY | O_CREAT, 0600));
  TRY(daemon.send_blocking(keys));

  ChannelMessage tool = TRY(daemon.receive_blocking());
  if (tool.fds.size() != 1) return fail("the tool's connection is missing");
  const int connection = tool.fds[0].get();
  fcntl(connection, F_SETFL, 0);
  const pid_t sshd = TRY(spawn_program(
      {.arguments = command_for(session.site.sshd, session.site.sshd_arguments, folder + "/sshd_config")},
      connection, connection, log.get()));
  tool.fds.clear();
  guard::wait_for_child(sshd);
  return {};
}

}  // namespace

Result<> serve_ssh(Channel& daemon, const SshSession& session) {
  const char* const variable = std::getenv(guard::kJobPidVariable);
  const std::string job_pids = variable != nullptr ? variable : "";
  const std::string mark = TRY(make_session_folder(session.sandbox));
  const std::optional<guard::Lodge>& lodge = guard::lodge_of_this_guest();
  const std::string folder = lodge ? lodge->folder : mark;
  Result<> served = run_session(daemon, session, folder, job_pids);
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  if (lodge) rmdir(mark.c_str());

  const auto is_session = [](const std::string& name) { return name.starts_with(guard::kSshFolderPrefix); };
  if (served && session.ends_job &&
      std::ranges::none_of(list_folder(session.sandbox).value_or({}), is_session)) {
    for (const pid_t pid : guard::parse_pids(job_pids)) kill(pid, SIGTERM);
  }
  return served;
}

}  // namespace startd::job
