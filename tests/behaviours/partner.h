// A second process for a case, and a line to it.
#pragma once

#include "process.h"

#include <signal.h>
#include <sys/socket.h>

#include <filesystem>

// One end of a socket. Whoever finds the other end closed fails.
class Line {
 public:
  explicit Line(int socket = -1) : socket_(socket) {}

  // Sends a value, and with it a descriptor if one is given.
  template <typename T>
  void send(T value, int fd = -1) const {
    Message message(&value, sizeof value);
    message.control = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS, fd};
    if (fd < 0) message.header.msg_controllen = 0;
    EXPECT_EQ(size_t(sendmsg(socket_, &message.header, 0)), sizeof value);
  }

  template <typename T>
  T receive(int* fd = nullptr) const {
    T value;
    Message message(&value, sizeof value);
    EXPECT_EQ(size_t(recvmsg(socket_, &message.header, 0)), sizeof value);
    if (fd) *fd = message.control.fd;
    return value;
  }

  // Waits until the other side has come this far too.
  void meet() const {
    send('m');
    EXPECT_EQ(receive<char>(), 'm');
  }

 protected:
  int socket_;

 private:
  struct Message {
    Message(void* bytes, size_t size) : data{bytes, size} {}
    iovec data;
    // A cmsghdr and its data.
    struct { size_t length; int level, type, fd; } control{};
    msghdr header{nullptr, 0, &data, 1, &control, sizeof control, 0};
  };
};

// Runs `action` with its end of the line in a child. Make it before the first HIP call.
class Partner : public Line {
 public:
  template <typename F>
  explicit Partner(F action) {
    int ends[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    if ((pid_ = fork()) == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      close(ends[0]);
      action(Line(ends[1]));
      std::exit(surprises != 0);
    }
    close(ends[1]);
    socket_ = ends[0];
  }
  ~Partner() { join(); }

  void join() {
    if (!pid_) return;
    SEE(wait(0), 0);
    pid_ = 0;
  }

  void stop() const {
    ::kill(pid_, SIGSTOP);
    EXPECT(WIFSTOPPED(wait(WUNTRACED)));
  }

  void resume() const { ::kill(pid_, SIGCONT); }

  // Leaves it a zombie, which still has its id.
  void kill() {
    ::kill(pid_, SIGKILL);
    pid_ = 0;
  }

 private:
  int wait(int options) const {
    int status = -1;
    EXPECT_EQ(waitpid(pid_, &status, options), pid_);
    return status;
  }

  pid_t pid_;
};

// How many descriptors ("fd") or threads ("task") this process has.
inline long count_of(const std::string& kind) {
  return std::distance(std::filesystem::directory_iterator("/proc/self/" + kind), {});
}
