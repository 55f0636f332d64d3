#include "slots/carving/job_request.h"

#include "slots/sizing/job_environment.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::slots {
namespace {

// Later attributes replace those of a job that asks for 1 CPU, 100 MiB and 10 KiB.
Result<JobRequest> request_on(const TestNode& node, std::string_view attributes) {
  classad::Ad job = ad_from("[RequestCpus = 1; RequestMemory = 100; RequestDisk = 10]");
  job.update(ad_from(fmt::format("[{}]", attributes)));
  const SlotManager manager = node.manager();
  return request_of_job(job, node.builder().slot_ad(manager, "slot1"), manager.layout().slots[0],
                        manager.layout(), node.settings);
}

std::string amounts_on(const TestNode& node, std::string_view attributes) {
  const Result<JobRequest> wanted = request_on(node, attributes);
  if (!wanted) return "refused";
  const Resources& amounts = wanted->request.amounts;
  return fmt::format("{} {} {}", amounts.cpus, amounts.memory_mib, amounts.disk_kib);
}

std::string environment_on(const TestNode& node, const DeviceIds& assigned) {
  std::vector<std::string> lines;
  for (const auto& [name, value] : device_environment(node.hardware.inventory, assigned)) {
    lines.push_back(fmt::format("{}={}", name, value));
  }
  return join(lines, " ");
}

}  // namespace

TEST_CASE("requests are rounded as HTCondor rounds them") {
  const TestNode node(kTwoNodes, {"MEMORY=16010"});
  CHECK(amounts_on(node, "") == "1 128 1024");
  CHECK(amounts_on(node, "RequestCpus = 4; RequestMemory = 3000; RequestDisk = 1025") == "4 3072 2048");
  CHECK(amounts_on(node, "RequestCpus = 1.5; RequestMemory = 128.5") == "2 256 1024");
  CHECK(amounts_on(node, "RequestCpus = TARGET.Cpus / 2; RequestMemory = RequestCpus * 128") ==
        "8 1024 1024");
  CHECK(amounts_on(node, "RequestCpus = 0; RequestMemory = -5") == "1 128 1024");
  CHECK(test::must(request_on(node, "")).job.integer("RequestMemory") == 128);
  // Rounded, it would not fit.
  CHECK(amounts_on(node, "RequestMemory = 16005") == "1 16005 10");
  CHECK(amounts_on(TestNode(kTwoNodes, {"MEMORY=16010", "MUST_MODIFY_REQUEST_EXPRS=true"}),
                   "RequestMemory = 16005") == "refused");
  CHECK(amounts_on(TestNode(kTwoNodes, {"MODIFY_REQUEST_EXPR_REQUESTCPUS=quantize(RequestCpus, 2)"}), "") ==
        "2 128 1024");
}

TEST_CASE("hostile requests are refused, even where the site's limits let them through") {
  const TestNode lax(kTwoNodes, {"WithinResourceLimits=true", "MACHINE_RESOURCE_Tapes=2"});
  const TestNode strict(kTwoNodes, {"MACHINE_RESOURCE_Tapes=2"});
  for (const char* attributes :
       {"RequestCpus = 1e300", "RequestMemory = 9223372036854775807", "RequestMemory = error",
        "RequestMemory = undefined", "RequestDisk = \"all\"", "RequestCpus = {1}", "RequestTapes = -1",
        "RequestTapes = real(\"NaN\")", "RequestDisk = RequestDisk", "_condor_RequestMemory = -1",
        "RequestVirtualMemory = real(\"INF\")"}) {
    INFO(attributes);
    CHECK(amounts_on(lax, attributes) == "refused");
    CHECK(amounts_on(strict, attributes) == "refused");
  }
}

TEST_CASE("a consumption policy decides what a job takes") {
  const TestNode node(kTwoNodes, {"CONSUMPTION_POLICY=true", "CONSUMPTION_CPUS=2 * TARGET.RequestCpus",
                                  "CONSUMPTION_MEMORY=quantize(TARGET.RequestMemory, {1000})"});
  CHECK(amounts_on(node, "RequestCpus = 3") == "6 1000 1024");
  CHECK(amounts_on(node, "RequestCpus = 9") == "refused");
}

TEST_CASE("RequireGPUs narrows the choice of devices") {
  const TestNode node(kTwoNodes, {}, three_gpus());
  const Request request =
      test::must(request_on(node, "RequestGPUs = 1; Least = 8; RequireGPUs = Capability < Least")).request;
  SlotManager manager = node.manager();
  CHECK(ids_of(test::must(manager.carve("slot1", request)).allocation.devices, kGpus)[0] == "GPU-aa");
  CHECK(ids_of(test::must(manager.carve("slot1", request)).allocation.devices, kGpus)[0] == "GPU-bb");
  CHECK(test::error_of(manager.carve("slot1", request)) == "needs 1 suitable GPU, 0 are free");
}

TEST_CASE("a job's environment names its devices and hides the others") {
  const TestNode detected(kTwoNodes, {}, three_gpus());
  CHECK(environment_on(detected, {{"GPUs", {"GPU-aa", "GPU-cc"}}}) ==
        "CUDA_VISIBLE_DEVICES=GPU-aa-1,GPU-cc-3 GPU_DEVICE_ORDINAL=GPU-aa,GPU-cc "
        "NVIDIA_VISIBLE_DEVICES=GPU-aa-1,GPU-cc-3 _CONDOR_AssignedGPUs=GPU-aa,GPU-cc");
  CHECK(environment_on(detected, {}) ==
        "CUDA_VISIBLE_DEVICES=10000 GPU_DEVICE_ORDINAL=10000 NVIDIA_VISIBLE_DEVICES=none "
        "_CONDOR_AssignedGPUs=10000");
  CHECK(environment_on(TestNode(kTwoNodes), {}) == environment_on(detected, {}));
  CHECK(environment_on(TestNode(kTwoNodes, {"MACHINE_RESOURCE_GPUs=2"}), {}).empty());
  CHECK(environment_on(TestNode(kTwoNodes, {"MACHINE_RESOURCE_GPUs=CUDA0 CUDA1"}), {{"GPUs", {"CUDA1"}}}) ==
        "CUDA_VISIBLE_DEVICES=1 GPU_DEVICE_ORDINAL=1 NVIDIA_VISIBLE_DEVICES=1 _CONDOR_AssignedGPUs=CUDA1");
  const TestNode cards(kTwoNodes, {"STARTD_DETECT_GPUS=false", "MACHINE_RESOURCE_Cards=c1 c2 x",
                                   "ENVIRONMENT_FOR_AssignedCards=A=|c(.)|/dev/$1|, B"});
  CHECK(environment_on(cards, {{"Cards", {"c2", "x"}}}) == "A=/dev/2,x B=c2,x _CONDOR_AssignedCards=c2,x");
}

}  // namespace startd::slots
