// sleep_as_pid PID: gives its caller a sleeping child with that process id. Exits with 1 if the id is taken.
// ns_last_pid will not do: any process that starts meanwhile would get the id.
#include <linux/sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const pid_t wanted = atoi(argv[1]);
  struct clone_args child = {.flags = CLONE_PARENT, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
  const long pid = syscall(SYS_clone3, &child, sizeof child);
  if (pid == 0) sleep(600);
  return pid < 0;
}
