// Ways for a case to change the process that it runs in.
#pragma once

#include "case.h"

#include <linux/filter.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>

// Runs `action` in a forked child, which ends as a program does, exit handlers included.
template <typename F>
void in_child(F action, int line = __builtin_LINE()) {
  const pid_t child = fork();
  if (child == 0) {
    surprises = 0;
    action();
    std::exit(surprises != 0);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  observe(line, "the child's status", text(status), "0");
}

// Starts the case again with a variable that is read as the program loads, unless it has it.
inline void restart_with(const char* name, const char* value) {
  if (getenv(name)) return;
  setenv(name, value, 1);
  std::vector<char> line = read_file("/proc/self/cmdline");
  std::vector<char*> words;
  for (size_t at = 0; at < line.size(); at += std::strlen(&line[at]) + 1) words.push_back(&line[at]);
  words.push_back(nullptr);
  EXPECT_EQ(execv(words[0], words.data()), 0);
}

// From linux/kfd_ioctl.h, less the sizes of their arguments, which grow with the driver.
enum Ioctl : uint32_t { create_queue = _IO('K', 0x02), create_event = _IO('K', 0x08) };

// Has an ioctl fail from now on, for the calling thread and those that it starts.
inline void refuse_ioctl(Ioctl request, uint32_t error) {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ioctl, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_STMT(BPF_ALU | BPF_AND, 0xffff),
      BPF_JUMP(BPF_JMP | BPF_JEQ, request, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | error),
  };
  sock_fprog program = {std::size(filter), filter};
  EXPECT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  EXPECT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}
