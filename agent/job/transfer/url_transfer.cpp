#include "agent/job/transfer/url_transfer.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <set>
#include <utility>

#include "agent/job/names.h"
#include "agent/job/transfer/credential_files.h"
#include "agent/job/transfer/curl_transfer.h"
#include "agent/job/transfer/plugin_request.h"
#include "probes/base/files.h"
#include "probes/base/program.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

constexpr std::size_t kMaxQuotedOutput = 500;

// The end of a program's output, where its complaint is.
std::string last_words(std::string_view output) {
  output = trim(output);
  if (output.size() > kMaxQuotedOutput) output.remove_prefix(output.size() - kMaxQuotedOutput);
  return printable(join(split(output, "\r\n"), " "));
}

int subcode_of(const ProgramEnd& end) {
  if (end.timed_out) return ETIME;
  return end.wait_status == 0 ? kPluginFailed : end.wait_status;
}

// In "name+https", the first part names a credential.
std::string base_scheme(std::string_view url) {
  const std::string scheme = url_scheme(url);
  return scheme.substr(scheme.find_last_of("+-.") + 1);
}

std::vector<std::string> base_schemes(const std::vector<UrlFile>& files) {
  std::set<std::string> schemes;
  for (const UrlFile& file : files) schemes.insert(base_scheme(file.url));
  return {schemes.begin(), schemes.end()};
}

class UrlMover {
 public:
  using Outcome = std::optional<UrlFailure>;

  UrlMover(Direction direction, const Sandbox& sandbox, const WorkerTask& task, int cancel_fd,
           UrlResults& results, InputCache* cache)
      : direction_(direction),
        is_upload_(direction == Direction::upload),
        sandbox_(sandbox),
        job_(task.job),
        options_(task.options),
        cancel_fd_(cancel_fd),
        results_(results),
        cache_(cache),
        credentials_(CredentialNames::of(task.job)),
        plugins_(task.options.plugins.list) {
    for (Plugin& plugin : own_plugins(task.job)) {
      // It came with the input, and keeps its folder only with PreserveRelativePaths.
      const bool has_folder = static_cast<bool>(sandbox.set_mode(plugin.path, 0755));
      if (!has_folder) (void)sandbox.set_mode(base_name(plugin.path), 0755);
      plugin.path = sandbox.absolute(has_folder ? plugin.path : base_name(plugin.path));
      plugins_.push_back(std::move(plugin));
    }
    for (std::size_t i = 0; i < plugins_.size(); ++i) {
      for (const std::string& method : plugins_[i].methods) plugin_by_method_[method] = i;
    }
  }

  Outcome move_all(const std::vector<UrlFile>& files) {
    std::map<std::size_t, std::vector<UrlFile>> batches;
    for (const UrlFile& file : files) {
      if (!options_.allow_urls) return failure(file.url, "ENABLE_URL_TRANSFERS is false on this node", EPERM);
      auto plugin = plugin_by_method_.find(url_scheme(file.url));
      if (plugin == plugin_by_method_.end()) plugin = plugin_by_method_.find(base_scheme(file.url));
      if (plugin == plugin_by_method_.end())
        return failure(file.url, "this node has no plugin for its scheme", EPROTONOSUPPORT);
      batches[plugin->second].push_back(file);
    }
    Outcome first;
    for (const auto& [index, batch] : batches) {
      is_own_plugin_ = index >= options_.plugins.list.size();
      if (!goes_on_after(move_batch(plugins_[index], batch), first)) break;
    }
    return first;
  }

 private:
  // Keeps the first failure. What is not uploaded now is lost with the sandbox, so the rest is still tried.
  bool goes_on_after(const Outcome& outcome, Outcome& first) const {
    if (!first) first = outcome;
    return !outcome || (is_upload_ && outcome->subcode != ETIME && !is_readable(cancel_fd_));
  }

  Outcome move_batch(const Plugin& plugin, const std::vector<UrlFile>& files) {
    const Program program = program_of(plugin);
    if (plugin.interface == Plugin::Interface::multi_file) {
      Outcome outcome = run_multi_file(plugin, program, files);
      (void)sandbox_.remove_file(kPluginInputFile);
      (void)sandbox_.remove_file(kPluginOutputFile);
      return outcome;
    }
    std::optional<CurlTransfer> curl;
    if (plugin.interface == Plugin::Interface::curl)
      curl.emplace(program, direction_, sandbox_, job_, cache_);
    if (curl) curl->mind_signatures(files);
    Outcome first;
    for (const UrlFile& file : files) {
      classad::Ad result;
      result.set("TransferStartTime", std::time(nullptr));
      Outcome failed = curl ? run_curl(*curl, file) : run_single_file(program, file, result);
      result.set("TransferEndTime", std::time(nullptr));
      result.set("TransferSuccess", !failed);
      if (failed && !result.contains("TransferError")) result.set("TransferError", failed->reason);
      record(std::move(result), &file);
      if (!goes_on_after(failed, first)) break;
      if (failed && curl) curl->stop_retrying();
    }
    return first;
  }

  Outcome run_curl(const CurlTransfer& curl, const UrlFile& file) const {
    const Result<Outcome> moved = curl.move(file);
    if (!moved) return could_not_start(file.url, moved.error());
    return *moved ? Outcome(failure(file.url, (*moved)->reason, (*moved)->subcode)) : std::nullopt;
  }

  Result<ProgramEnd> run_plugin(const Program& program) {
    censor_.learn(sandbox_, credentials_);
    ProgramEnd end = TRY(run_program(program));
    censor_.learn(sandbox_, credentials_);
    // The limit may have cut a secret in two.
    if (end.passed_output_limit) end.output.resize(end.output.find_last_of(kWhitespace) + 1);
    end.output = censor_.clean(end.output);
    return end;
  }

  Outcome run_single_file(Program program, const UrlFile& file, classad::Ad& result) {
    const std::string local = sandbox_.absolute(file.path);
    program.arguments.insert(program.arguments.end(),
                             {is_upload_ ? local : file.url, is_upload_ ? file.url : local});
    const Result<ProgramEnd> end = run_plugin(program);
    if (!end) return could_not_start(file.url, end.error());
    result.update(ad_of_readable_lines(end->output));
    if (end->succeeded()) return std::nullopt;
    const std::optional<std::string> error = result.string("TransferError");
    return failure(file.url, error ? last_words(*error) : complaint(program, *end), subcode_of(*end));
  }

  Outcome run_multi_file(const Plugin& plugin, Program program, const std::vector<UrlFile>& files) {
    const std::string& first_url = files.front().url;
    if (const Result<> written = write_requests(plugin, files); !written) {
      return failure(first_url, written.error().message, written.error().code);
    }
    program.arguments.insert(program.arguments.end(), {"-infile", sandbox_.absolute(kPluginInputFile),
                                                       "-outfile", sandbox_.absolute(kPluginOutputFile)});
    if (is_upload_) program.arguments.emplace_back("-upload");
    const std::time_t began = std::time(nullptr);
    const Result<ProgramEnd> end = run_plugin(program);
    if (!end) return could_not_start(first_url, end.error());
    record_invocation(plugin, files, *end, std::time(nullptr) - began);

    const Result<std::vector<classad::Ad>> results = read_results();
    const std::size_t count = results ? results->size() : 0;
    Outcome failed;
    for (std::size_t i = 0; i < count; ++i) {
      const classad::Ad& result = (*results)[i];
      record(result, count == files.size() ? &files[i] : nullptr);
      if (failed || result.boolean("TransferSuccess").value_or(false)) continue;
      const std::optional<std::string> error = result.string("TransferError");
      failed = failure(result.string("TransferUrl").value_or(first_url),
                       error ? last_words(*error) : complaint(program, *end), subcode_of(*end));
    }
    if (failed) return failed;
    if (!end->succeeded()) return failure(first_url, complaint(program, *end), subcode_of(*end));
    if (count > 0) return count < files.size() ? find_forgotten(plugin, files) : std::nullopt;
    const std::string why = results ? "it is empty" : last_words(results.error().message);
    return failure(first_url, fmt::format("{} left no usable report: {}", printable(plugin.path), why),
                   kPluginFailed);
  }

  Outcome find_forgotten(const Plugin& plugin, const std::vector<UrlFile>& files) const {
    for (const UrlFile& file : files) {
      if (sandbox_.resolve(file.path)) continue;
      return failure(file.url, printable(plugin.path) + " neither fetched it nor said why", kPluginFailed);
    }
    return std::nullopt;
  }

  Result<> write_requests(const Plugin& plugin, const std::vector<UrlFile>& files) const {
    TRY(sandbox_.create_file(kPluginOutputFile));
    const Fd input = TRY(sandbox_.create_file(kPluginInputFile));
    PluginData data = data_for(plugin, job_, base_schemes(files), options_.plugins_take_data);
    const auto write = [&](const classad::Ad& ad) {
      return write_all(input.get(), classad::to_new_syntax(ad) + "\n");
    };
    for (const classad::Ad& ad : data.leading_ads) TRY(write(ad));
    for (const UrlFile& file : files) {
      data.for_each_file.set("Url", file.url);
      data.for_each_file.set("LocalFileName", sandbox_.absolute(file.path));
      TRY(write(data.for_each_file));
    }
    return {};
  }

  Result<std::vector<classad::Ad>> read_results() const {
    const Fd file = TRY(sandbox_.open_file(kPluginOutputFile));
    // Reading that much could take more memory than a confined worker has.
    if (struct stat info{};
        fstat(file.get(), &info) == 0 && std::cmp_greater(info.st_size, kMaxPluginResultBytes))
      return fail("larger than {}", format_size(kMaxPluginResultBytes));
    return classad::parse_ads(censor_.clean(TRY(read_all(file.get(), kMaxPluginResultBytes))));
  }

  // What the plugin has not said comes from `file`, if it is known which one the result is for.
  void record(classad::Ad result, const UrlFile* file) {
    const auto suggest = [&](std::string_view name, const auto& value) {
      if (!result.contains(name)) result.set(name, value);
    };
    suggest("TransferType", std::string(is_upload_ ? "upload" : "download"));
    if (file != nullptr) {
      const bool has_moved = result.boolean("TransferSuccess").value_or(false);
      suggest("TransferUrl", url_for_display(file->url));
      suggest("TransferProtocol", base_scheme(file->url));
      suggest("TransferFileName", std::string(base_name(file->path)));
      suggest("TransferFileBytes", has_moved ? sandbox_.size_of(file->path) : 0);
      suggest("TransferTotalBytes", result.integer("TransferFileBytes").value_or(0));
    }
    results_.add_file(result);
  }

  // The numbers are those of HTCondor's TransferClass and TransferPluginResult.
  void record_invocation(const Plugin& plugin, const std::vector<UrlFile>& files, const ProgramEnd& end,
                         std::int64_t seconds) {
    const bool by_signal = WIFSIGNALED(end.wait_status);
    classad::Ad ad;
    ad.set("TransferClass", is_upload_ ? 2 : 1);
    ad.set("PluginBasename", base_name(plugin.path));
    ad.set("Schemes", join(base_schemes(files), ","));
    ad.set("Result", end.timed_out ? 3 : static_cast<int>(!end.succeeded()));
    ad.set("DurationInSeconds", seconds);
    ad.set("ExitBySignal", by_signal);
    ad.set(by_signal ? "ExitSignal" : "ExitCode",
           by_signal ? WTERMSIG(end.wait_status) : WEXITSTATUS(end.wait_status));
    results_.add_invocation(ad);
  }

  Program program_of(const Plugin& plugin) const {
    Environment environment = variables_for(plugin, job_);
    environment.insert(options_.plugin_environment.begin(), options_.plugin_environment.end());
    environment.emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
    for (const auto& [name, value] : credentials_.variables(sandbox_.absolute(""))) environment[name] = value;
    environment["_CONDOR_JOB_AD"] = sandbox_.absolute(kJobAdFile);
    environment["_CONDOR_MACHINE_AD"] = sandbox_.absolute(kMachineAdFile);
    return {.arguments = {plugin.path},
            .environment = std::move(environment),
            .working_folder = sandbox_.absolute(""),
            .time_limit = options_.plugin_time_limit,
            .cancel_fd = cancel_fd_};
  }

  static std::string complaint(const Program& program, const ProgramEnd& end) {
    const std::string words = last_words(end.output);
    return fmt::format("{} {}{}{}", printable(program.arguments[0]), end.describe(),
                       words.empty() ? "" : ": ", words);
  }

  UrlFailure could_not_start(const std::string& url, const Error& error) const {
    UrlFailure result = failure(url, error.message, error.code);
    // A URL or a variable that is too long for exec() is the job's doing.
    result.is_node_fault = !is_own_plugin_ && error.code != E2BIG;
    return result;
  }

  UrlFailure failure(const std::string& url, std::string_view why, int subcode) const {
    return {fmt::format("cannot {} {}: {}", is_upload_ ? "upload to" : "download", url_for_display(url), why),
            subcode};
  }

  Direction direction_;
  bool is_upload_;
  const Sandbox& sandbox_;
  const classad::Ad& job_;
  const TransferOptions& options_;
  int cancel_fd_;
  UrlResults& results_;
  InputCache* cache_;
  CredentialNames credentials_;
  Censor censor_;
  std::vector<Plugin> plugins_;  // the node's, then the job's
  std::map<std::string, std::size_t> plugin_by_method_;
  bool is_own_plugin_ = false;  // the one that is running
};

}  // namespace

classad::Ad ad_of_readable_lines(std::string_view output) {
  std::vector<classad::Attribute> attributes;
  for (const std::string_view line : split_lines(output)) {
    if (Result<classad::Attribute> read = classad::parse_attribute(line))
      attributes.push_back(*std::move(read));
  }
  return classad::Ad(std::move(attributes));
}

bool needs_signing(std::string_view url, const WorkerTask& task) {
  const std::string scheme = url_scheme(url);
  if (std::ranges::find(kSignedMethods, scheme) == kSignedMethods.end()) return false;
  const auto serves = [&](const Plugin& plugin) { return std::ranges::count(plugin.methods, scheme) > 0; };
  return std::ranges::none_of(task.options.plugins.list, serves) &&
         std::ranges::none_of(own_plugins(task.job), serves);
}

std::optional<UrlFailure> transfer_urls(const std::vector<UrlFile>& files, Direction direction,
                                        const Sandbox& sandbox, const WorkerTask& task, int cancel_fd,
                                        UrlResults& results, InputCache* cache) {
  if (files.empty()) return std::nullopt;
  return UrlMover(direction, sandbox, task, cancel_fd, results, cache).move_all(files);
}

}  // namespace startd::job
