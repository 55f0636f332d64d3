#include <algorithm>
#include <memory>

#include "agent/cli/command.h"
#include "agent/cli/idle_ads.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

struct DumpOptions {
  bool json = false;
  std::vector<std::string> attributes;
};

classad::Ad only_attributes(const classad::Ad& ad, const std::vector<std::string>& names) {
  classad::Ad chosen;
  for (const classad::Attribute& attribute : ad) {
    const auto is_it = [&](const std::string& name) { return equals_nocase(name, attribute.name); };
    if (std::ranges::any_of(names, is_it)) chosen.set(attribute.name, attribute.expr);
  }
  return chosen;
}

Result<int> dump_ads(const DumpOptions& options, const node::NodeSource& source) {
  const std::vector<std::string> names = split(join(options.attributes, ","));
  if (names.empty() && !options.attributes.empty()) {
    return usage_error(fail("--attributes takes a list of names, such as Name,Cpus"));
  }
  const node::Node node = TRY(node::load_node(source));
  std::vector<classad::Ad> ads = idle_ad_builder(node).all_ads(slots::SlotManager(node.layout));
  if (!names.empty()) {
    for (classad::Ad& ad : ads) ad = only_attributes(ad, names);
  }
  if (options.json) {
    fmt::print("{}", classad::to_json(ads));
  } else {
    for (const classad::Ad& ad : ads) fmt::print("{}\n", classad::to_long_form(ad));
  }
  return kExitSuccess;
}

}  // namespace

Command dump_ad_command() {
  auto options = std::make_shared<DumpOptions>();
  return {.name = "--dump-ad",
          .summary = "Print the slot ads that this machine and configuration give",
          .examples =
              "  agent --dump-ad --attributes Name,Cpus,Memory,CpuModelName\n"
              "  agent --dump-ad --json --topology 'pack:2 numa:2 core:8 pu:2' -D SLOT_LAYOUT=numa\n"
              "  agent run --cpus 4 --memory 2G -- make -j4\n"
              "  agent topology\n",
          .arguments = {{"--json", &options->json, "With --dump-ad: print JSON, as condor_status -json does"},
                        {"--attributes", &options->attributes, "With --dump-ad: print only these attributes",
                         "A,B"}},
          .accepts_other_machine = true,
          .run = [options](const node::NodeSource& source) { return dump_ads(*options, source); }};
}

}  // namespace startd::cli
