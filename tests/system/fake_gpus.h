// What the stand-ins for NVIDIA's libraries share: three GPUs, and a folder FAKE_GPUS that says how they are.
//
// It has files such as "1.busy" with a number, and empty ones such as "1.lost". "driver.*" is about all.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

enum { kGpus = 3, kDivisible = 2, kFirstInstance = 10, kInstances = 2, kDriver = -1 };

static FILE* open_fact(long gpu, const char* name, const char* mode) {
  char path[4096];
  const char* folder = getenv("FAKE_GPUS") ? getenv("FAKE_GPUS") : "/nonexistent";
  if (gpu == kDriver) {
    snprintf(path, sizeof path, "%s/driver.%s", folder, name);
  } else {
    snprintf(path, sizeof path, "%s/%ld.%s", folder, gpu, name);
  }
  return fopen(path, mode);
}

static int is(long gpu, const char* name) {
  FILE* file = open_fact(gpu, name, "r");
  if (file) fclose(file);
  return file != NULL;
}

// Adds our process id to a file, if the test has made it.
static void sign(long gpu, const char* name) {
  FILE* file = is(gpu, name) ? open_fact(gpu, name, "a") : NULL;
  if (!file) return;
  fprintf(file, "%d\n", getpid());
  fclose(file);
}

// As if in the kernel: our parent cannot reap us, even killed, until our tracer lets go.
static void stick(long gpu, const char* name) {
  if (!is(gpu, name)) return;
  sign(gpu, name);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const int is_tracer = fork() == 0;
  if (is_tracer) ptrace(PTRACE_SEIZE, getppid(), 0, 0);
  while (is(gpu, name)) usleep(100000);
  if (is_tracer) _exit(0);
}

static void hang_or_crash(long gpu, const char* hang, const char* crash) {
  while (is(gpu, hang)) sleep(1);
  if (is(gpu, crash)) abort();
}

static void write_uuid(long gpu, char* text, unsigned size) {
  snprintf(text, size, "%s-%02lxabcdef-1111-2222-3333-444444444444", gpu < kFirstInstance ? "GPU" : "MIG",
           gpu);
}

static const char* name_of(long gpu) { return gpu == 0 ? "Tesla T4" : "NVIDIA A100"; }

static unsigned long long memory_of(long gpu) {
  return (gpu == 0 ? 15ULL : gpu < kFirstInstance ? 40ULL : 5ULL) << 30;
}
