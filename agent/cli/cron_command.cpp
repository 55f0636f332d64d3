// `agent cron`: this machine's hardware attributes, for a STARTD_CRON job of HTCondor's own startd.
//
// It reads no configuration: that is the startd's, and nothing here depends on it.
#include <memory>

#include "agent/cli/command.h"
#include "agent/node/node.h"
#include "probes/base/text.h"
#include "slots/ads/attributes.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

// What condor_startd publishes itself, from 23.9 to 25.14. A script's value would replace its own.
constexpr std::string_view kOfTheStartd =
    "CpuFamily CpuModelNumber CpuCacheSize Microarch DetectedCpus DetectedMemory has_avx has_avx2 "
    "has_avx512_vnni has_avx512dq has_avx512f has_sse4_1 has_sse4_2 has_ssse3";

Result<int> print_for_cron(bool json, const node::NodeSource& source) {
  classad::Ad ad = slots::hardware_attributes(TRY(node::probe(source)));
  for (const std::string& name : split(kOfTheStartd)) ad.erase(name);
  // The last line has the startd tell the collector now.
  fmt::print("{}", json ? classad::to_json({ad}) : classad::to_long_form(ad) + "- update:true\n");
  return kExitSuccess;
}

}  // namespace

Command cron_command() {
  const auto json = std::make_shared<bool>();
  return {.name = "cron",
          .summary = "Print the hardware's attributes, for STARTD_CRON on HTCondor's own startd",
          .examples = "  agent cron\n  cp /usr/share/startd-agent/50-hardware.conf /etc/condor/config.d\n",
          .arguments = {{"--json", json.get(), "Print JSON, as condor_status -json does"}},
          .accepts_other_machine = true,
          .reads_configuration = false,
          .run = [json](const node::NodeSource& source) { return print_for_cron(*json, source); }};
}

}  // namespace startd::cli
