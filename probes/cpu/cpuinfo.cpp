#include "probes/cpu/cpuinfo.h"

#include <algorithm>
#include <tuple>

#include "probes/base/text.h"
#include "probes/cpu/hwloc_reading.h"

namespace startd::probes {
namespace {

// The lines about one thread. The views point into the file's text.
using CpuinfoBlock = std::map<std::string_view, std::string_view>;

constexpr std::size_t kMaxFlagsBytes = 16384;

constexpr std::pair<std::uint32_t, std::string_view> kArmImplementers[] = {
    {0x41, "ARM"},    {0x42, "Broadcom"},  {0x43, "Cavium"},   {0x46, "Fujitsu"}, {0x48, "HiSilicon"},
    {0x4e, "Nvidia"}, {0x50, "APM"},       {0x51, "Qualcomm"}, {0x53, "Samsung"}, {0x56, "Marvell"},
    {0x61, "Apple"},  {0x6d, "Microsoft"}, {0x70, "Phytium"},  {0xc0, "Ampere"}};

std::string_view field_of(const CpuinfoBlock& block, std::string_view name) {
  const auto found = block.find(name);
  return found == block.end() ? std::string_view() : found->second;
}

// The number that the text starts with, as in "512 KB".
std::optional<int> leading_number(std::string_view text) {
  const auto number = parse_integer(text.substr(0, text.find_first_not_of("0123456789")));
  return number && std::in_range<int>(*number) ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::optional<FeatureSet> feature_words(const CpuinfoBlock& block, std::string_view name) {
  if (!block.contains(name)) return std::nullopt;
  const std::vector<std::string> words = split(field_of(block, name).substr(0, kMaxFlagsBytes));
  return FeatureSet(words.begin(), words.end());
}

Processor x86_processor(const CpuinfoBlock& block) {
  Processor processor;
  CpuIdentity& cpu = processor.stated;
  cpu.vendor = tidy_name(field_of(block, "vendor_id"));
  cpu.model_name = tidy_name(field_of(block, "model name"));
  cpu.family = leading_number(field_of(block, "cpu family"));
  cpu.model = leading_number(field_of(block, "model"));
  cpu.stepping = leading_number(field_of(block, "stepping"));
  cpu.cache_kib = leading_number(field_of(block, "cache size"));
  processor.features = feature_words(block, "flags");
  if (cpu.vendor == "IBM/S390") processor.machine = "s390x";
  if (!cpu.vendor || !cpu.family || !cpu.model) return processor;
  processor.key = {*cpu.vendor, *cpu.family, *cpu.model, cpu.stepping.value_or(0)};
  processor.machine = !processor.features || processor.features->contains("lm") ? "x86_64" : "i686";
  return processor;
}

Processor arm_processor(const CpuinfoBlock& block) {
  Processor processor;
  processor.stated.model_name = tidy_name(field_of(block, "model name"));
  const auto implementer = parse_hex(field_of(block, "CPU implementer"));
  const auto part = parse_hex(field_of(block, "CPU part"));
  for (const auto& [code, vendor] : kArmImplementers) {
    if (code != implementer) continue;
    processor.stated.vendor = vendor;
    if (part) processor.key = {std::string(vendor), 0, static_cast<int>(*part)};
  }
  processor.features = feature_words(block, "Features");
  processor.machine =
      leading_number(field_of(block, "CPU architecture")).value_or(8) >= 8 ? "aarch64" : "armv7l";
  return processor;
}

// The name, such as "POWER9 (architected), altivec supported", tells the mode that a partition runs in. That
// is what a job can use, even on a newer chip.
Processor power_processor(std::string_view name) {
  Processor processor;
  processor.stated.vendor = "IBM";
  processor.stated.model_name = tidy_name(name.substr(0, name.find(',')));
  const int generation = leading_number(name.substr(std::string_view("POWER").size())).value_or(0);
  processor.key = {"IBM", 0, generation};
  processor.features.emplace();
  if (name.find("altivec") != std::string_view::npos) processor.features->insert("altivec");
  // The file does not show the byte order. Since POWER8, distributions are little-endian.
  processor.machine = generation >= 8 ? "ppc64le" : "ppc64";
  return processor;
}

Processor processor_of_block(const CpuinfoBlock& block) {
  if (block.contains("CPU implementer")) return arm_processor(block);
  if (const auto name = field_of(block, "cpu"); starts_with_nocase(name, "POWER"))
    return power_processor(name);
  return x86_processor(block);
}

Result<std::vector<CpuinfoBlock>> cpuinfo_blocks(std::string_view text) {
  constexpr std::size_t kMaxBlockLines = 256;
  std::vector<CpuinfoBlock> blocks(1);
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::string_view name = trim(line.substr(0, colon));
    if (name == "processor" && blocks.back().contains(name)) blocks.emplace_back();
    if (std::ssize(blocks) > kMaxDescribedThreads)
      return fail("holds more than {} CPUs", kMaxDescribedThreads);
    if (blocks.back().size() < kMaxBlockLines) blocks.back().emplace(name, trim(line.substr(colon + 1)));
  }
  return blocks;
}

Processor common_processor(const std::vector<CpuinfoBlock>& blocks) {
  const auto design = [](const CpuinfoBlock& block) {
    return std::tuple(field_of(block, "CPU part"), field_of(block, "flags"), field_of(block, "Features"));
  };
  Processor best = processor_of_block(blocks.front());
  std::optional<FeatureSet> common = best.features;
  for (std::size_t i = 1; i < blocks.size(); ++i) {
    if (design(blocks[i]) == design(blocks[i - 1])) continue;
    Processor other = processor_of_block(blocks[i]);
    if (common && other.features)
      std::erase_if(*common, [&](const auto& name) { return !other.features->contains(name); });
    // Arm kernels list the small cores first, so the later design wins a tie.
    if (other.key && identify(other).generation_year >= identify(best).generation_year)
      best = std::move(other);
  }
  best.features = std::move(common);
  return best;
}

Result<Topology> topology_of_blocks(const std::vector<CpuinfoBlock>& blocks) {
  std::vector<ThreadPlace> places;
  CpuSet seen;
  for (const CpuinfoBlock& block : blocks) {
    const int cpu = leading_number(field_of(block, "processor")).value_or(static_cast<int>(places.size()));
    if (cpu >= CpuSet::kMaxCpus)
      return fail("processor {} is past the limit of {}", cpu, CpuSet::kMaxCpus - 1);
    if (seen.contains(cpu)) return fail("processor {} is listed twice", cpu);
    seen.insert(cpu);
    places.push_back({.cpu = cpu,
                      .socket = leading_number(field_of(block, "physical id")).value_or(0),
                      .core = leading_number(field_of(block, "core id")).value_or(cpu)});
  }
  return topology_of_threads(std::move(places));
}

}  // namespace

Result<Cpuinfo> parse_cpuinfo(std::string_view text) {
  const std::vector<CpuinfoBlock> blocks = TRY(cpuinfo_blocks(text));
  Processor processor = common_processor(blocks);
  if (processor.machine.empty()) return fail("not a copy of /proc/cpuinfo from an x86, Arm or POWER machine");
  return Cpuinfo{std::move(processor), TRY(topology_of_blocks(blocks))};
}

Processor processor_of_notes(const std::map<std::string, std::string>& notes) {
  constexpr std::pair<const char*, std::string_view> kFieldOfNote[] = {
      {"CPUVendor", "vendor_id"},
      {"CPUFamilyNumber", "cpu family"},
      {"CPUModelNumber", "model"},
      {"CPUStepping", "stepping"},
      {"CPUModel", "model name"},
      {"CPUModel", "cpu"},
      {"CPUPart", "CPU part"},
      {"CPUImplementer", "CPU implementer"},
      {"CPUArchitecture", "CPU architecture"}};
  CpuinfoBlock block;
  for (const auto& [note, field] : kFieldOfNote) {
    if (const auto found = notes.find(note); found != notes.end()) block.emplace(field, found->second);
  }
  Processor processor = processor_of_block(block);
  processor.features.reset();
  processor.stated.vendor = tidy_name(field_of(block, "vendor_id"));
  if (field_of(block, "model name").find("Itanium") != std::string_view::npos) processor.machine = "ia64";
  if (const auto found = notes.find("Architecture"); found != notes.end()) {
    processor.machine = tidy_name(found->second).value_or(processor.machine);
  }
  return processor;
}

}  // namespace startd::probes
