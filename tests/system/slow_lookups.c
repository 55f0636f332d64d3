// Preloaded. While the file that STALL_ACCOUNTS or STALL_DISKS names exists, those look-ups hang, as with a
// directory service or a file server that is down. Each that does adds a byte to the file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

static void stall(const char* variable) {
  const char* path = getenv(variable);
  const int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
  if (file < 0) return;
  if (write(file, "!", 1) != 1) abort();
  close(file);
  while (access(path, F_OK) == 0) usleep(20000);
}

// The loop runs on the main thread. Others may wait.
int getpwuid_r(uid_t uid, struct passwd* entry, char* buffer, size_t size, struct passwd** found) {
  if (gettid() == getpid()) stall("STALL_ACCOUNTS");
  return ((__typeof__(&getpwuid_r))dlsym(RTLD_NEXT, "getpwuid_r"))(uid, entry, buffer, size, found);
}

struct passwd* getpwuid(uid_t uid) {
  stall("STALL_ACCOUNTS");
  return ((__typeof__(&getpwuid))dlsym(RTLD_NEXT, "getpwuid"))(uid);
}

int statvfs(const char* path, struct statvfs* status) {
  stall("STALL_DISKS");
  return ((__typeof__(&statvfs))dlsym(RTLD_NEXT, "statvfs"))(path, status);
}
