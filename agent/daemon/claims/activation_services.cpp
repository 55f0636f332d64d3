// What a running job and its owner are offered: streams, Chirp, condor_tail and condor_ssh_to_job.
#include "agent/daemon/claims/activation.h"
#include "agent/guard/environment.h"
#include "agent/job/running/key_options.h"
#include "probes/base/log.h"

namespace startd::daemon {

void Activation::make_streams() {
  streams_ = std::make_unique<Streams>(owner_.services.loop,
                                       Streams::Events{.changed = [this] { park_services(); },
                                                       .failed =
                                                           [this](job::Hold why) {
                                                             handle({EventKind::failed, std::move(why)});
                                                           }});
}

void Activation::make_chirp(job::chirp::Rights rights) {
  const auto attribute = [this](const std::string& name) {
    return job::is_secret_attribute(name) ? nullptr : owner_.job.find(name);
  };
  chirp_ = std::make_unique<ChirpProxy>(
      owner_.services.loop, ChirpProxy::Job{label(), job_settings().added.get<job::chirp::Settings>(), rights,
                                            attribute, [this] { park_services(); }});
}

std::string Activation::open_chirp() {
  const auto rights = job::chirp::Rights::of(owner_.job, job_settings().added.get<job::chirp::Settings>());
  if (!rights.any()) return "";
  make_chirp(rights);
  chirp_->set_shadow(&shadow_->link());
  const Result<std::string> config = chirp_->listen();
  if (config) return *config;
  chirp_.reset();
  if (rights.files || rights.updates) {
    handle({EventKind::failed, enforce(job::blame_node(config.error()))});
  } else {
    log::warning("{}: {}", label(), config.error().message);
  }
  return "";
}

void Activation::open_streams() {
  const job::StreamNames files = job::streamed_names(owner_.job, site_);
  if (files.input.empty() && files.output.empty() && files.error.empty())
    return handle({EventKind::input_done});
  const Result<job::JobPlan> plan = make_plan();
  if (!plan) return handle({EventKind::failed, enforce(job::blame_for_plan(plan.error()))});
  make_streams();
  streams_->set_shadow(shadow_ ? &shadow_->link() : nullptr);  // they wait for one
  const Result<> opened =
      streams_->open(files, plan->spec.append, [this] { handle({EventKind::input_done}); });
  if (!opened) handle({EventKind::failed, enforce(job::blame_node(opened.error()))});
}

void Activation::connect_services(pool::ShadowLink* shadow) {
  if (credentials_) credentials_->set_shadow(shadow);
  if (streams_) streams_->set_shadow(shadow);
  if (chirp_) chirp_->set_shadow(shadow);
}

void Activation::park_services() {
  // A deferred job's streams are opened anew if the daemon does not live to start it.
  if (!life_.was_started && (!life_.is_deferred || streams_)) return;
  if (is_over() || supervision_->is_gone() || (!streams_ && !chirp_)) return;
  // A job must not be able to queue parcels for a supervisor that lags.
  if (supervision_->command().wants_write()) {
    park_timer_ =
        loop::Timer(owner_.services.loop, std::chrono::milliseconds(20), [this] { park_services(); });
    return;
  }
  Parcel parcel;
  if (streams_) streams_->pack(parcel);
  if (chirp_) chirp_->pack(parcel);
  Result<Fd> sealed = parcel.seal();
  if (sealed) return supervision_->command().keep_more(*std::move(sealed));
  // Without a new parcel, the old one would keep the job's input from ending.
  const std::string why = "a restart would lose its streams and Chirp: " + sealed.error().message;
  if (!streams_) return log::warning("{}: {}", label(), why);
  park_timer_ = loop::Timer(owner_.services.loop, {}, [this, why] {
    handle({EventKind::failed, job::Hold{.reason = why}});
  });
}

void Activation::resume_services() {
  Parcel parcel = Parcel::open(supervision_->command().take_more_kept());
  if (parcel.notes.has("stream")) {
    make_streams();
    streams_->unpack(parcel);
    life_.owes_streams = true;
  }
  if (parcel.notes.has("chirp_port")) {
    make_chirp(job::chirp::Rights::of(owner_.job, job_settings().added.get<job::chirp::Settings>()));
    chirp_->unpack(parcel);
    if (shadow_) chirp_->forget_files();  // it has reconnected already
  }
  connect_services(shadow_ ? &shadow_->link() : nullptr);
}

Result<> Activation::may_be_visited(pool::VisitRequest::Purpose purpose) {
  using Stage = job::Life::Stage;
  const bool is_ssh = purpose == pool::VisitRequest::Purpose::ssh;
  const job::VisitSettings& site = job_settings().added.get<job::VisitSettings>();
  const classad::Ad& slot = owner_.table.ad(owner_.slot);
  if (const config::OptionalExpr& allows = is_ssh ? site.allows_ssh : site.allows_tail;
      allows && !classad::evaluate(*allows, &slot, &owner_.job).is_true())
    return fail("{} is false for this job", is_ssh ? "ENABLE_SSH_TO_JOB" : "ENABLE_PEEK_JOB");
  if (is_ssh && !slot.boolean("HasSshd").value_or(false))
    return fail("this node lacks {} or {}", site.sshd, site.keygen);
  if (life_.stage > Stage::resting) return fail("the job has ended");
  if (life_.stage < Stage::running ||
      (is_ssh && (life_.stage != Stage::running || course_.program == job::Course::Program::pre)))
    return Error{"the job is not running yet", EAGAIN};
  if (is_ssh && life_.is_suspended) return Error{"the job is suspended", EAGAIN};
  return {};
}

void Activation::visit(const pool::VisitRequest& request, pool::VisitReply reply) {
  if (const Result<> allowed = may_be_visited(request.purpose); !allowed)
    return reply.refuse(allowed.error());
  if (request.purpose == pool::VisitRequest::Purpose::tail) {
    Result<job::Tail> tail = job::Tail::asked_by(request.details, owner_.job, site_);
    return tail ? visits_.tail(*supervision_, *std::move(tail), site_, std::move(reply))
                : reply.refuse(tail.error());
  }
  const Result<job::JobPlan> plan = make_plan();
  if (!plan) return reply.refuse(plan.error());
  job::SshSession session{.site = job_settings().added.get<job::VisitSettings>(),
                          .sandbox = site_.sandbox,
                          .working_folder = plan->spec.working_folder,
                          .environment = plan->final_spec(site_).environment,
                          .shells = request.details.string("Shell").value_or(""),
                          .slot = owner_.table.builder().full_name(owner_.slot.name),
                          .ends_job = owner_.job.boolean("InteractiveJob").value_or(false)};
  if (supervision_->status().hides_devices)
    session.environment = guard::with_variables(session.environment, plan->spec.guard.variables_if_hidden);
  const Result<std::vector<std::string>> options =
      job::key_options(request.details.string("SSHKeyGenArgs").value_or(""));
  if (!options) return reply.refuse(options.error());
  session.site.keygen_arguments.insert(session.site.keygen_arguments.end(), options->begin(), options->end());
  log::info("{}: its owner logs in", label());
  visits_.ssh(*supervision_, session, std::move(reply));
}

}  // namespace startd::daemon
