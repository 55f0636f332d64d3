#include "probes/cpu/processor.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <tuple>

#include "probes/base/text.h"
#include "probes/cpu/cpuid.h"
#include "probes/cpu/microarchitecture_table.h"

namespace startd::probes {
namespace {

// What each level of the x86-64 psABI adds to the one before.
constexpr std::string_view kLevelNeeds[] = {"lm sse2", "cx16 lahf_lm popcnt pni ssse3 sse4_1 sse4_2",
                                            "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
                                            "avx512f avx512bw avx512cd avx512dq avx512vl"};

constexpr std::string_view kPublishedArmAndPowerFeatures =
    "asimd asimdhp asimddp asimdrdm atomics crc32 aes sha2 sha3 sha512 i8mm bf16 sve sve2 sme sme2 altivec";

// `range` is "1f" or "10-1f".
bool in_hex_range(std::string_view range, int value) {
  const auto low = parse_hex(range.substr(0, range.find('-')));
  const auto high = parse_hex(range.substr(range.find('-') + 1));
  return low && high && std::cmp_less_equal(*low, value) && std::cmp_less_equal(value, *high);
}

bool lists_number(std::string_view list, int number, int stepping) {
  const std::vector<std::string> items = split(list);
  return std::any_of(items.begin(), items.end(), [&](std::string_view item) {
    const std::size_t slash = item.find('/');
    return in_hex_range(item.substr(0, slash), number) &&
           (slash == std::string_view::npos || in_hex_range(item.substr(slash + 1), stepping));
  });
}

const Microarchitecture* find_row(const ModelKey& key) {
  const std::string_view vendor = key.vendor == "Shanghai" ? kCentaur : key.vendor;
  for (const Microarchitecture& row : kMicroarchitectures) {
    if (row.vendor == vendor && lists_number(row.families, key.family, 0) &&
        lists_number(row.models, key.model, key.stepping)) {
      return &row;
    }
  }
  return nullptr;
}

int newest_year(std::string_view vendor) {
  int year = 0;
  for (const Microarchitecture& row : kMicroarchitectures) {
    if (row.vendor == vendor) year = std::max(year, row.year);
  }
  return year;
}

bool meets_needs(const Processor& processor, std::string_view needs) {
  const std::vector<std::string> words = split(needs);
  return std::all_of(words.begin(), words.end(), [&](std::string_view need) {
    if (!need.starts_with('+'))
      return processor.features->contains(need) || processor.unrecorded.contains(need);
    for (const Microarchitecture& row : kMicroarchitectures) {
      if (row.name == need.substr(1)) return meets_needs(processor, row.needs);
    }
    return false;
  });
}

std::optional<int> x86_64_level_of(const Processor& processor) {
  int level = 0;
  while (level < std::ssize(kLevelNeeds) && meets_needs(processor, kLevelNeeds[level])) ++level;
  return level > 0 ? std::optional(level) : std::nullopt;
}

// The row's own target unless a feature it needs is masked; then the best one that names no processor.
std::optional<std::string> compiler_target_of(const Microarchitecture& row, const Processor& processor,
                                              std::optional<int> level) {
  if (!row.target.empty() && (!processor.features || meets_needs(processor, row.needs)))
    return std::string(row.target);
  if (level) return *level == 1 ? "x86-64" : fmt::format("x86-64-v{}", *level);
  if (processor.machine == "aarch64") return "generic";
  return std::nullopt;
}

FeatureSet published_features(const FeatureSet& features) {
  FeatureSet published;
  for (const std::string& name : split(kPublishedArmAndPowerFeatures)) {
    if (features.contains(name)) published.insert(name);
  }
  for (const std::string& name : features) {
    if (is_published_x86_feature(name)) published.insert(name);
  }
  return published;
}

// "Neoverse-V2", "Fujitsu A64FX", "ARM part 0xd99"
std::string arm_model_name(const ModelKey& key, const Microarchitecture* row) {
  if (row == nullptr || row->name.empty()) return fmt::format("{} part {:#05x}", key.vendor, key.model);
  std::vector<std::string> words = split(row->name, "_");
  for (std::string& word : words) {
    const bool is_code = std::ranges::count_if(word, is_letter) <= 4;
    word = is_code ? to_upper(word) : to_upper(word.front()) + word.substr(1);
  }
  return (key.vendor == "ARM" ? "" : key.vendor + " ") + join(words, "-");
}

}  // namespace

CpuIdentity identify(const Processor& processor) {
  CpuIdentity cpu = processor.stated;
  if (processor.features) {
    cpu.features = published_features(*processor.features);
    cpu.x86_64_level = x86_64_level_of(processor);
  }
  const Microarchitecture* row = processor.key ? find_row(*processor.key) : nullptr;
  // An Arm kernel gives no name, or only that of the architecture.
  const bool is_arm = processor.machine == "aarch64" || processor.machine.starts_with("arm");
  if (is_arm && processor.key && cpu.model_name.value_or("ARMv").starts_with("ARMv"))
    cpu.model_name = arm_model_name(*processor.key, row);
  if (row == nullptr) return cpu;
  if (row->name.empty()) {
    cpu.generation_year = newest_year(row->vendor);
    return cpu;
  }
  cpu.microarchitecture = row->name;
  cpu.generation_year = row->year;
  cpu.compiler_target = compiler_target_of(*row, processor, cpu.x86_64_level);
  return cpu;
}

std::optional<std::string> tidy_name(std::string_view text) {
  constexpr std::size_t kMaxNameBytes = 128;
  const std::string name =
      join(split(text.substr(0, std::min(text.find('\0'), kMaxNameBytes)), kWhitespace), " ");
  if (name.empty()) return std::nullopt;
  return printable(name);
}

std::optional<std::uint32_t> parse_hex(std::string_view text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

Topology topology_of_threads(std::vector<ThreadPlace> threads) {
  std::stable_sort(threads.begin(), threads.end(), [](const ThreadPlace& a, const ThreadPlace& b) {
    return std::tie(a.socket, a.core) < std::tie(b.socket, b.core);
  });
  Topology topology;
  std::map<std::tuple<int, std::int64_t, std::int64_t>, Cache> caches;
  const ThreadPlace* previous = nullptr;
  for (const ThreadPlace& thread : threads) {
    const bool new_socket = previous == nullptr || previous->socket != thread.socket;
    if (new_socket) topology.sockets.emplace_back();
    if (new_socket || previous->core != thread.core) topology.cores.push_back({.kind = thread.kind});
    topology.cpus.insert(thread.cpu);
    topology.sockets.back().insert(thread.cpu);
    topology.cores.back().threads.insert(thread.cpu);
    for (const ThreadPlace::CacheShare& share : thread.caches) {
      caches.try_emplace({share.level, thread.socket, share.id}, Cache{share.level, {}, share.bytes})
          .first->second.cpus.insert(thread.cpu);
    }
    previous = &thread;
  }
  for (auto& [key, cache] : caches) {
    if (cache.level == 3) topology.l3_groups.push_back(cache.cpus);
    topology.caches.push_back(std::move(cache));
  }
  topology.numa_nodes.push_back({.cpus = topology.cpus});
  return without_cpus(std::move(topology), {});  // numbers the kinds
}

}  // namespace startd::probes
