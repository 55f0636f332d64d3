#include "agent/guard/container_view.h"
#include "agent/job/blame.h"
#include "agent/job/running/course.h"
#include "agent/job/running/hooks.h"
#include "tests/unit/job/planner.h"

namespace startd::job {
namespace {

constexpr const char* kWithApptainer = "HasSingularity = true; HasSIF = true; HasDockerURL = true; ";
constexpr const char* kWithDocker = "HasDocker = true; HasDockerURL = true; ";
constexpr const char* kInSif = R"(WantContainer = true; ContainerImage = "a.sif"; )";
constexpr const char* kInDocker = R"(WantDocker = true; DockerImage = "busy:1"; )";

Result<guard::JobSpec> contained(const Planner& planner, const std::string& slot, const std::string& job,
                                 const JobSite& site = kTransferred) {
  return TRY(planner.features.plan({ad_of(R"(Cmd = "/home/run"; Iwd = "/home/work"; )" + job), ad_of(slot),
                                    planner.allocation, site}))
      .final_spec(site);
}

bool has_word(const Names& words, const std::string& word) { return std::ranges::count(words, word) > 0; }

}  // namespace

TEST_CASE("a container job needs the runtime that a trial has proved") {
  const Planner planner;
  CHECK(contained(planner, kWithDocker, kInSif).error().code == ENOTSUP);
  CHECK(contained(planner, "HasSingularity = true", kInSif).error().code == ENOTSUP);
  CHECK(contained(planner, kWithApptainer, kInDocker).error().code == ENOTSUP);
  CHECK(
      contained(planner, kWithDocker, kInDocker + std::string("DockerSendCredentials = true")).error().code ==
      ENOTSUP);
  const std::string chirping = kInDocker + std::string("WantIOProxy = true; ");
  CHECK(contained(planner, kWithDocker, chirping).error().code == ENOTSUP);
  CHECK(contained(planner, kWithDocker, chirping + R"(DockerNetworkType = "host")"));
  const std::string pulled = R"(WantContainer = true; WantDockerImage = true; DockerImage = "busy")";
  CHECK(must(contained(planner, kWithApptainer, pulled)).container->image == "docker://busy");
  CHECK(must(contained(planner, kWithDocker, pulled)).container->image == "busy");
  CHECK(must(contained(planner, kWithApptainer, kInSif)).container->image == "/box/a.sif");
  CHECK_FALSE(must(contained(planner, kWithApptainer, "")).container);
}

TEST_CASE("an interactive job waits inside its container, whatever the entry point") {
  const Planner planner({"SSH_TO_JOB_SSHD=/bin/true", "SSH_TO_JOB_SSH_KEYGEN=/bin/true"});
  const std::string own = R"(InteractiveJob = true; Cmd = "wait"; TransferExecutable = false)";
  const guard::JobSpec spec = must(contained(planner, kWithDocker, kInDocker + own));
  CHECK((spec.executable == "/bin/sh" && spec.arguments.back() == "wait"));
  CHECK(spec.container->docker.overrides_entrypoint);
}

TEST_CASE("an interactive job does not start where its login would be refused") {
  const auto with_sshd = [](slots::Knobs knobs) {
    knobs.insert(knobs.end(), {"SSH_TO_JOB_SSHD=/bin/true", "SSH_TO_JOB_SSH_KEYGEN=/bin/true"});
    return knobs;
  };
  const std::string interactive = "InteractiveJob = true; ";
  const Planner choosy(with_sshd({"ENABLE_SSH_TO_JOB=TARGET.Open", "DOCKER_EXTRA_ARGUMENTS=--pid host"}));
  CHECK(contained(choosy, kWithDocker, kInDocker));
  CHECK(contained(choosy, kWithDocker, interactive + "Open = true"));
  for (const std::string& job : Names{"", "Open = false", std::string(kInDocker) + "Open = true"})
    CHECK(
        test::error_of(contained(choosy, kWithDocker, interactive + job)).ends_with("this interactive job"));

  const Planner pilot(with_sshd({}), {}, {});
  CHECK(contained(pilot, kWithApptainer, interactive + kInSif, kInPlace));
  const JobSite below_iwd{"/home/work/execute/box", false};
  CHECK(contained(pilot, kWithApptainer, kInSif, below_iwd));
  CHECK(test::error_of(contained(pilot, kWithApptainer, interactive + kInSif, below_iwd))
            .starts_with("nobody could log in"));
  CHECK(contained(Planner(with_sshd({})), kWithApptainer, interactive + kInSif, below_iwd));
  CHECK_FALSE(contained(Planner(with_sshd({}), {}, {.uid = 65534}), "", interactive));
}

TEST_CASE("a job that the site puts in a container runs in it or not at all") {
  const Planner forced({"SINGULARITY_JOB=TARGET.Boxed"});
  const std::string boxed = R"(Boxed = true; SingularityImage = "/images/a")";
  CHECK(must(contained(forced, kWithApptainer, boxed)).container->image == "/images/a");
  CHECK_FALSE(must(contained(forced, "", "Boxed = false")).container);
  CHECK(contained(forced, kWithDocker, boxed).error().code == ENOTSUP);
  CHECK(contained(forced, kWithApptainer, "Boxed = true").error().code == ENOTSUP);
  CHECK(contained(forced, kWithApptainer, "").error().code == ENOTSUP);
  CHECK(contained(Planner({"SINGULARITY_JOB=yes"}), "", "").error().code == ENOTSUP);

  const Planner by_default({"USE_DEFAULT_CONTAINER=true", R"(DEFAULT_CONTAINER_IMAGE="docker://os")"});
  CHECK(must(contained(by_default, kWithDocker, "")).container->runtime == guard::Runtime::docker);
  CHECK(must(contained(by_default, kWithApptainer, "")).container->image == "docker://os");
  CHECK(must(contained(by_default, kWithApptainer, kInSif)).container->image == "/box/a.sif");
  CHECK(contained(by_default, "", "").error().code == ENOTSUP);
}

TEST_CASE("a job without an image matches if a prepare hook can name one") {
  const auto matches = [](slots::Knobs knobs, const std::string& slot, const std::string& job) {
    knobs.insert(knobs.end(), {"A_HOOK_PREPARE_JOB=/bin/true", "B_HOOK_JOB_EXIT=/bin/true"});
    classad::Ad ad = ad_of(slot);
    ad.update(Planner(knobs).features.attributes());
    const classad::Ad target = ad_of(job);
    return ad.evaluate("SupportsJobFeatures", &target).is_true();
  };
  const char* const forced = "SINGULARITY_JOB=true";
  CHECK(matches({forced}, kWithApptainer, R"(HookKeyword = "a")"));
  CHECK_FALSE(matches({forced}, kWithDocker, R"(HookKeyword = "a")"));
  CHECK_FALSE(matches({forced}, kWithApptainer, ""));
  CHECK(matches({forced, "STARTER_DEFAULT_JOB_HOOK_KEYWORD=A"}, kWithApptainer, ""));
  CHECK_FALSE(
      matches({forced, "STARTER_DEFAULT_JOB_HOOK_KEYWORD=A"}, kWithApptainer, R"(HookKeyword = "b")"));
  CHECK(matches(
      {"USE_DEFAULT_CONTAINER=true", "DEFAULT_CONTAINER_IMAGE=TARGET.Image", "STARTER_JOB_HOOK_KEYWORD=A"},
      kWithDocker, ""));
}

TEST_CASE("a job that matched and has no image after all goes back, by no fault of the node") {
  const auto [knobs, job] = GENERATE(table<slots::Knobs, std::string>(
      {{{"SINGULARITY_JOB=true", "A_HOOK_PREPARE_JOB=/bin/true"}, R"(HookKeyword = "a")"},
       {{"USE_DEFAULT_CONTAINER=true", "DEFAULT_CONTAINER_IMAGE=TARGET.Image",
         "A_HOOK_PREPARE_JOB=/bin/true"},
        R"(HookKeyword = "a")"},
       {{"SINGULARITY_JOB=true"}, R"(SingularityImage = "")"}}));
  const Verdict verdict = blame_for_plan(contained(Planner(knobs), kWithApptainer, job).error());
  CHECK(verdict.party == Party::site);
  CHECK(verdict.sentence().code == 0);
  CHECK(verdict.sentence(true).code == hold_code::kFailedToCreateProcess);
}

TEST_CASE("which of a hook's changes need another sandbox") {
  const JobPlan bare;
  const JobPlan apptainer{.spec = {.container = guard::ContainerSpec{.runtime = guard::Runtime::apptainer}}};
  const JobPlan docker{.spec = {.container = guard::ContainerSpec{.runtime = guard::Runtime::docker}}};
  CHECK(sandbox_serves(bare, apptainer));
  CHECK(sandbox_serves(docker, docker));
  CHECK_FALSE(sandbox_serves(bare, docker));
  CHECK_FALSE(sandbox_serves(docker, apptainer));
  CHECK_FALSE(sandbox_serves(docker, bare));
  CHECK_FALSE(sandbox_serves(bare, {.disk = {.encrypted = true}}));
}

TEST_CASE("scripts can leave only a container that their job has asked for") {
  CHECK(has_scripts_and_own_container(ad_of(kInSif + std::string(R"(PreCmd = "a")"))));
  CHECK(has_scripts_and_own_container(ad_of(R"(SingularityImage = "a"; PostCmd = "a")")));
  CHECK_FALSE(has_scripts_and_own_container(ad_of(R"(PreCmd = "a"; PostCmd = "a")")));
  CHECK_FALSE(has_scripts_and_own_container(ad_of(kInDocker)));
}

TEST_CASE("what cannot be part of a container holds its job") {
  const Planner planner;
  for (const char* job :
       {R"(ContainerImage = "instance://a")", R"(ContainerImage = "a\nb")", R"(ContainerImage = "")",
        R"(ContainerTargetDir = "/")", R"(ContainerTargetDir = "/a:/b")",
        R"(ContainerTargetDir = "/a/../proc")", R"(ContainerTargetDir = "srv")"}) {
    INFO(job);
    CHECK(contained(planner, kWithApptainer, kInSif + std::string(job)).error().code == 0);
  }
  CHECK(contained(planner, kWithApptainer, kInSif + std::string(R"(Iwd = "/a,/b")"), kInPlace).error().code ==
        0);
  for (const char* job : {R"(DockerImage = "-v")", R"(DockerImage = "a b")",
                          R"(DockerImage = "oci-archive:a")", R"(DockerNetworkType = "container:other")",
                          R"(DockerPullPolicy = "--x")", R"(ContainerServiceNames = "web")"}) {
    INFO(job);
    CHECK(contained(planner, kWithDocker, kInDocker + std::string(job)).error().code == 0);
  }
}

TEST_CASE("a container gets its job's GPUs") {
  Planner planner({"MACHINE_RESOURCE_INVENTORY_GPUs=condor_gpu_discovery"}, slots::three_gpus());
  const std::string greedy = R"(Environment = "NVIDIA_VISIBLE_DEVICES=all")";
  CHECK(must(contained(planner, kWithDocker, kInDocker + greedy)).container->docker.gpus.empty());
  CHECK_FALSE(
      has_word(must(contained(planner, kWithApptainer, kInSif)).container->apptainer.options, "--nv"));
  planner.allocation.devices["GPUs"] = {"GPU-bb"};
  CHECK(must(contained(planner, kWithDocker, kInDocker + greedy)).container->docker.gpus ==
        Names{"GPU-bb-2"});
  const guard::JobSpec spec =
      must(contained(planner, kWithApptainer + std::string(R"(AssignedGPUs = "GPU-bb")"), kInSif));
  CHECK(has_word(spec.container->apptainer.options, "--nv"));
  CHECK(has_word(spec.environment, "CUDA_VISIBLE_DEVICES=GPU-bb-2"));
}

TEST_CASE("a job in place has its initial folder at the target, and its sandbox beside it") {
  const guard::JobSpec spec =
      must(contained(Planner(), kWithApptainer,
                     kInSif + std::string(R"(ContainerTargetDir = "/srv"; Cmd = "run")"), kInPlace));
  CHECK(spec.container->iwd == guard::Bind{"/home/work", "/srv"});
  CHECK(spec.container->image == "/home/work/a.sif");
  CHECK(spec.executable == "/srv/run");
  CHECK(has_word(spec.environment, "_CONDOR_SCRATCH_DIR=/condor_scratch"));
}

TEST_CASE("a link leads where it would in the container, or nowhere") {
  const TempDir host;
  for (const char* file : {"box/own", "box/tmp/t", "data/shared", "secret"}) host.write(file, "x");
  const guard::ContainerView view{
      {host.path() + "/box", "/srv/job"}, {"/tmp"}, {{host.path() + "/data", "/mnt"}}};
  int links = 0;
  const auto follow = [&](const std::string& target) {
    const std::string name = fmt::format("link{}", ++links);
    link_in(host, "box/" + name, target);
    const Result<std::string> path = guard::resolve_in_view(view, name);
    return path ? path->substr(host.path().size()) : "";
  };
  CHECK(follow("/srv/job/own") == "/box/own");
  CHECK(follow("../job/./link1") == "/box/own");
  CHECK(follow("/tmp/t") == "/box/tmp/t");
  CHECK(follow("../../mnt/shared") == "/data/shared");
  link_in(host, "data/out", "../secret");
  for (const std::string& target :
       Names{"../secret", host.path() + "/secret", "/mnt/../secret", "/mnt/out", "/", "..", "link11"}) {
    INFO(target);
    CHECK(follow(target).empty());
  }
}

}  // namespace startd::job
