// Each worker is forked once and then takes task numbers over a socket. It leads a process group, so that
// killing it also ends any command that it started.
#include "fuzz/isolate.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <list>
#include <map>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

namespace heddle::fuzz {
namespace {

using Clock = std::chrono::steady_clock;
using Task = std::function<Reply(uint64_t)>;

[[noreturn]] void fail(const char* what) { throw std::system_error(errno, std::generic_category(), what); }

template <class Byte, class Move>
bool transfer(Byte* bytes, size_t size, Move move) {
  while (size > 0) {
    const ssize_t moved = move(bytes, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes += moved;
    size -= moved;
  }
  return true;
}

bool send_all(int socket, const void* data, size_t size) {
  return transfer(static_cast<const char*>(data), size,
                  [&](const char* at, size_t n) { return send(socket, at, n, MSG_NOSIGNAL); });
}

bool receive_all(int socket, void* data, size_t size) {
  return transfer(static_cast<char*>(data), size, [&](char* at, size_t n) { return recv(socket, at, n, 0); });
}

Reply attempt(const Task& task, uint64_t index) {
  try {
    return task(index);
  } catch (const std::exception& error) {
    return {error.what(), Reply::End::Crashed, true};
  }
}

struct Header {
  uint64_t size;
  uint32_t end;
  uint32_t spoils_process;
};

void end_process_group(int) {
  kill(-getpid(), SIGKILL);
  _exit(1);
}

// A test framework's handlers, buffers and exceptions belong to the parent, so none of them may act here.
[[noreturn]] void serve(int socket, const Task& task) noexcept {
  for (const int fatal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGINT}) std::signal(fatal, SIG_DFL);
  // A command must not outlive a campaign that is killed.
  std::signal(SIGTERM, end_process_group);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const int nothing = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing, stream);

  for (uint64_t index = 0; receive_all(socket, &index, sizeof index);) {
    const Reply reply = attempt(task, index);
    const Header header{reply.text.size(), static_cast<uint32_t>(reply.end), reply.spoils_process};
    if (!send_all(socket, &header, sizeof header) || !send_all(socket, reply.text.data(), header.size)) break;
  }
  _exit(0);
}

class Worker {
 public:
  explicit Worker(const Task& task) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("cannot make a socket for a worker");
    process_ = fork();
    if (process_ < 0) fail("cannot start a worker");
    setpgid(process_, 0);
    close(ends[process_ == 0 ? 0 : 1]);
    if (process_ == 0) serve(ends[1], task);
    socket = ends[0];
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    if (process_ > 0) stop();
    close(socket);
  }

  void start(uint64_t task, Clock::time_point until) {
    index = task;
    deadline = until;
    send_all(socket, &task, sizeof task);  // a dead worker shows itself when its reply is due
  }

  Reply collect() {
    Header header{};
    if (receive_all(socket, &header, sizeof header)) {
      Reply reply{std::string(header.size, '\0'), static_cast<Reply::End>(header.end),
                  header.spoils_process != 0};
      if (receive_all(socket, reply.text.data(), header.size)) return reply;
    }
    const int status = stop();
    return {WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                : fmt::format("exited with status {}", WEXITSTATUS(status)),
            Reply::End::Crashed, true};
  }

  int socket = -1;
  std::optional<uint64_t> index;  // of the task that it is running
  Clock::time_point deadline;

 private:
  int stop() {
    int status = 0;
    kill(-process_, SIGKILL);
    while (waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
    process_ = 0;
    return status;
  }

  pid_t process_ = 0;
};

// Waits until some worker has replied or is overdue. Those that cannot go on are removed.
void gather(std::list<Worker>& workers, std::map<uint64_t, Reply>& replies) {
  std::vector<pollfd> sockets;
  auto wait = std::chrono::milliseconds(1000);
  for (const Worker& worker : workers) {
    sockets.push_back({worker.index ? worker.socket : -1, POLLIN, 0});
    if (worker.index)
      wait = std::min(wait, std::chrono::ceil<std::chrono::milliseconds>(worker.deadline - Clock::now()));
  }
  if (poll(sockets.data(), sockets.size(), static_cast<int>(std::max<int64_t>(wait.count(), 0))) < 0) {
    if (errno != EINTR) fail("cannot wait for the workers");
    return;
  }
  auto socket = sockets.begin();
  workers.remove_if([&](Worker& worker) {
    const bool has_replied = (socket++)->revents != 0;
    if (!worker.index || (!has_replied && Clock::now() < worker.deadline)) return false;
    Reply& reply = replies[*worker.index];
    reply = has_replied ? worker.collect() : Reply{"it passed the time limit", Reply::End::TimedOut, true};
    worker.index.reset();
    return reply.spoils_process;
  });
}

}  // namespace

void run_isolated(uint64_t count, const Isolation& isolation, const Task& task,
                  const std::function<bool(uint64_t, Reply)>& receive) {
  if (isolation.timeout == 0) {
    for (uint64_t i = 0; i < count && receive(i, attempt(task, i));) ++i;
    return;
  }
  const unsigned jobs =
      isolation.jobs != 0 ? isolation.jobs : std::max(std::thread::hardware_concurrency(), 1U);
  const auto timeout = std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(std::min(isolation.timeout, 1e8)));
  std::list<Worker> workers;
  std::map<uint64_t, Reply> replies;
  for (uint64_t started = 0, received = 0; received < count;) {
    while (workers.size() < std::min<uint64_t>(jobs, count - started)) workers.emplace_back(task);
    for (Worker& worker : workers) {
      if (!worker.index && started < count) worker.start(started++, Clock::now() + timeout);
    }
    gather(workers, replies);
    for (; replies.contains(received); ++received) {
      if (!receive(received, std::move(replies.extract(received).mapped()))) return;
    }
  }
}

}  // namespace heddle::fuzz
