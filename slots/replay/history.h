// From the output of `condor_history -json` to what its jobs would ask of one node, when, and for how long.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "slots/classad/json_scanner.h"
#include "slots/settings/settings.h"
#include "slots/sizing/layout.h"

namespace startd::replay {

struct Job {
  std::int64_t queued_at = 0;  // seconds since the epoch
  std::int64_t seconds = 0;    // of all its runs; at least 1
  slots::Resources amounts;    // without disk and swap
  bool movable = false;
};

enum class Omission : std::uint8_t { never_ran, on_access_point, other_universe, unreadable };
inline constexpr std::size_t kOmissions = 4;

struct History {
  std::int64_t ads = 0;
  std::vector<Job> jobs;                            // in order of arrival
  std::array<std::int64_t, kOmissions> left_out{};  // by Omission
  std::string first_unreadable;                     // "job 12.0: RequestCpus is ..."
  // Of `jobs`: those for which <Resource>Provisioned stands in, and those that have no figure at all.
  std::int64_t by_provision = 0;
  std::int64_t without_cpus = 0;
  std::int64_t without_memory = 0;
};

class HistoryReader {
 public:
  // Requests are evaluated against the idle `slot`, whose ad is given, and rounded by its rules.
  HistoryReader(const config::Settings& settings, const slots::Layout& layout, const slots::SlotSpec& slot,
                classad::Ad slot_ad);

  // As JsonScanner::scan().
  Result<std::size_t> read(std::string_view text, bool is_last);
  History finish() &&;

 private:
  using RawAd = std::span<const classad::RawAttribute>;
  struct Parsed {
    classad::Expr expr;
    std::vector<classad::Reference> references;
  };

  void add(RawAd raw);
  // Copies an attribute, and all that it refers to.
  void load(RawAd raw, std::string_view name, classad::Ad& ad);
  const Parsed& parse(std::string_view value);
  std::optional<std::int64_t> whole_number(RawAd raw, std::string_view name);
  // Makes each request a number. Returns whether it took one from what the job was given.
  Result<bool> settle_requests(RawAd raw, classad::Ad& ad);
  Result<> read_request(RawAd raw, Job& job);

  const config::Settings& settings_;
  const slots::Layout& layout_;
  const slots::SlotSpec& slot_;
  classad::Ad slot_ad_;
  std::vector<std::pair<std::string, std::string>> provisions_;  // RequestCpus and CpusProvisioned, and so on
  std::vector<std::string> request_names_;                       // the attributes that decide what a job gets
  classad::JsonScanner scanner_;
  std::unordered_map<std::string, Parsed> parsed_;  // most jobs have the same few expressions
  History history_;
};

}  // namespace startd::replay
