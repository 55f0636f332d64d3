#include "slots/settings/compile.h"

#include <algorithm>

#include "slots/config/names.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

constexpr std::int64_t kFirstUnprivilegedPort = 1024;

void settle_hardware(KnobReader& reader, HardwareSettings& hardware) {
  hardware.num_cpus_is_set = hardware.num_cpus > 0 && reader.config().is_set("NUM_CPUS");
  if (hardware.num_cpus == 0) hardware.num_cpus = hardware.detected_cpus_limit;
  if (hardware.max_num_cpus > 0) hardware.num_cpus = std::min(hardware.num_cpus, hardware.max_num_cpus);
  if (hardware.memory_mib == 0) hardware.memory_mib.reset();
}

void settle_port(KnobReader& reader, PoolSettings& pool) {
  pool.port_is_set = reader.config().is_set("SHARED_PORT_PORT");
  const std::optional<Setting> arguments =
      reader.first_of({pool.use_shared_port ? "SHARED_PORT_ARGS" : "STARTD_ARGS"});
  const StringList words = arguments ? split(arguments->text, " \t\"") : StringList();
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (matches_any("-p -port", words[i]) && i + 1 < words.size()) {
      const Setting port{arguments->name, words[++i], arguments->origin};
      pool.port_is_set = reader.store(find_knob("SHARED_PORT_PORT")->type, port, &pool.port);
    } else if (words[i] != "-f") {
      reader.add_warning(arguments->origin,
                         fmt::format("{} in {} is not honoured", excerpt(words[i]), arguments->name),
                         Finding::Kind::not_honoured);
    }
  }
}

void settle_port_ranges(KnobReader& reader, PoolSettings& pool) {
  const auto is_range = [&](const std::string& side, std::int64_t lowest, std::int64_t highest) {
    if (lowest <= highest && (lowest == 0) == (highest == 0)) return true;
    const std::string prefix =
        reader.config().is_set(side + "LOWPORT") || reader.config().is_set(side + "HIGHPORT") ? side : "";
    reader.add_error(
        reader.config().origin_of(prefix +
                                  (reader.config().is_set(prefix + "LOWPORT") ? "LOWPORT" : "HIGHPORT")),
        fmt::format("{0}LOWPORT and {0}HIGHPORT must both be set, and {0}LOWPORT may not be the higher",
                    prefix));
    return false;
  };
  if (!is_range("IN_", pool.lowest_port, pool.highest_port) ||
      !is_range("OUT_", pool.lowest_outgoing_port, pool.highest_outgoing_port))
    return;
  if (pool.highest_outgoing_port == 0 || pool.highest_outgoing_port >= kFirstUnprivilegedPort) return;
  reader.add_warning(
      reader.config().origin_of(reader.config().is_set("OUT_HIGHPORT") ? "OUT_HIGHPORT" : "HIGHPORT"),
      "outgoing ports below 1024 are not honoured: root makes no connection, so any port is used",
      Finding::Kind::not_honoured);
  pool.lowest_outgoing_port = pool.highest_outgoing_port = 0;
}

bool asks_for_debugging(const std::string& flag) {
  return flag.ends_with(":2") ||
         matches_any("D_FULLDEBUG D_ALL D_ANY D_VERBOSE", flag.substr(0, flag.find(':')));
}

void read_log_settings(KnobReader& reader, DaemonSettings& daemon) {
  const StringList flags = split(reader.text("STARTD_DEBUG") + " " + reader.text("ALL_DEBUG"), ", \t|");
  daemon.debug = std::any_of(flags.begin(), flags.end(), asks_for_debugging);

  daemon.max_log_bytes = 10 * kMiB;
  const std::optional<Setting> limit = reader.first_of({"MAX_STARTD_LOG", "MAX_DEFAULT_LOG"});
  if (!limit) return;
  if (matches_any("*s *sec *min *h *hr *hour *d *day *w *wk *week", limit->text)) {
    reader.add_warning(limit->origin, "the log is rotated by size, not by age", Finding::Kind::not_honoured);
  } else {
    reader.store(find_knob("MAX_STARTD_LOG")->type, *limit, &daemon.max_log_bytes);
  }
}

void check_condor_ids(KnobReader& reader, const std::string& ids) {
  const auto [user, group] = split_outside_brackets(ids, '.');
  const auto is_id = [](std::string_view text) {
    const std::int64_t id = parse_integer(text).value_or(-1);
    return id >= 0 && id < std::numeric_limits<std::uint32_t>::max();
  };
  if (ids.empty() || (is_id(user) && is_id(group.value_or("")))) return;
  reader.add_error(reader.config().origin_of("CONDOR_IDS"),
                   fmt::format("CONDOR_IDS is {}, which is not uid.gid", excerpt(ids)));
}

std::optional<CronJob> read_cron_job(KnobReader& reader, const std::string& name, const Origin& listed_at,
                                     const std::string& log_folder) {
  const std::size_t first_problem = reader.problems().size();
  const auto knob = [&](std::string_view part) {
    return fmt::format("STARTD_CRON_{}_{}", shortened(name), part);
  };
  CronJob job{.name = name, .origin = listed_at};
  reader.read_scope(KnobSection::Scope::cron_job, {.cron = &job}, name);
  if (job.working_folder.empty()) job.working_folder = log_folder;
  if (const auto executable = reader.find(knob("EXECUTABLE"))) job.origin = executable->origin;

  const bool values_are_good = reader.problems().size() == first_problem;
  if (job.executable.empty()) {
    reader.add_error(job.origin, knob("EXECUTABLE") + " is not set");
  } else if (values_are_good && job.mode == CronJob::Mode::periodic && job.period == 0) {
    reader.add_error(job.origin, knob("PERIOD") + " must be set, and above 0");
  }
  // As in HTCondor, a broken cron job does not keep the node from starting.
  if (reader.tolerate_since(first_problem, "this cron job will not run")) return std::nullopt;
  // The agent measures GPUs itself.
  if (matches_any("condor_gpu_utilization */condor_gpu_utilization", job.executable)) return std::nullopt;
  std::erase_if(job.metrics, [&](const std::string& metric) {
    const std::size_t colon = metric.find(':');
    if (matches_any("SUM:* PEAK:*", metric) && classad::is_plain_name(metric.substr(colon + 1))) return false;
    reader.add_warning(reader.config().origin_of(knob("METRICS")),
                       fmt::format("{}: {} is not SUM:<resource> or PEAK:<resource>, so it is not measured",
                                   knob("METRICS"), excerpt(metric)));
    return true;
  });
  return job;
}

Result<> first_fatal_problem(const KnobReader& reader) {
  for (const auto& [finding, fatal] : reader.problems()) {
    if (fatal) return Error{finding.placed_message()};
  }
  return {};
}

}  // namespace

void read_cron_jobs(KnobReader& reader, Settings& settings) {
  const std::optional<Setting> list = reader.find("STARTD_CRON_JOBLIST");
  if (!list) return;
  NameSet seen;
  for (const std::string& name : split(list->text)) {
    if (!seen.insert(name).second) continue;
    if (auto job = read_cron_job(reader, name, list->origin, settings.daemon.log.path))
      settings.cron.jobs.push_back(std::move(*job));
  }
}

Settings read_settings(KnobReader& reader) {
  Settings settings;
  reader.read_scope(KnobSection::Scope::machine, {.all = &settings});
  reader.read_scope(KnobSection::Scope::starter, {.all = &settings});
  settle_hardware(reader, settings.hardware);
  for (std::string& name : reader.list("SYSTEM_STARTD_JOB_ATTRS"))
    settings.sizing.job_attrs.push_back(std::move(name));
  for (std::string& name : reader.list("SYSTEM_STARTD_SLOT_ATTRS"))
    settings.sizing.slot_attrs.push_back(std::move(name));
  settle_port(reader, settings.pool);
  settle_port_ranges(reader, settings.pool);
  settings.pool.full_hostname = reader.text("FULL_HOSTNAME");
  read_log_settings(reader, settings.daemon);
  check_condor_ids(reader, settings.daemon.condor_ids);
  read_slot_types(reader, settings);
  read_resources(reader, settings);
  read_slot_settings(reader, settings);
  read_cron_jobs(reader, settings);
  read_access(reader, settings.security);
  read_master(reader, settings);
  read_starter_settings(reader, settings);
  return settings;
}

Result<Settings> compile(Config config) {
  return compile(std::move(config), [](const KnobReader&) {});
}

Result<Settings> compile(Config config, const std::function<void(const KnobReader&)>& review) {
  auto shared = std::make_shared<const Config>(std::move(config));
  KnobReader reader(*shared);
  Settings settings = read_settings(reader);
  review(reader);
  TRY(first_fatal_problem(reader));
  settings.config = std::move(shared);
  return settings;
}

Result<Settings> compile_daemon_address(Config config) {
  Settings settings;
  settings.config = std::make_shared<const Config>(std::move(config));
  KnobReader reader(*settings.config);
  reader.read_knob(*find_knob("RUN"), "RUN", &settings.daemon.run);
  TRY(first_fatal_problem(reader));
  reader.read_knob(*find_knob("LOG"), "LOG", &settings.daemon.log);
  settings.pool.full_hostname = reader.text("FULL_HOSTNAME");
  return settings;
}

Origin Settings::origin_of(std::string_view knob) const {
  return config ? config->origin_of(knob) : Origin{};
}

}  // namespace startd::config
