#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace gridproj {

using Clock = std::chrono::steady_clock;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

struct Job::State {
  std::atomic<int> idle_threads;
  void (*poll)();
  std::atomic<bool> stopped = false;
  std::thread::id owner = std::this_thread::get_id();
  Clock::time_point polled = Clock::now();

  bool take_thread() {
    if (idle_threads.fetch_sub(1) > 0) return true;
    ++idle_threads;
    return false;
  }
};

static thread_local Job::State* current = nullptr;

Job::Job(int threads, void (*poll)()) {
  if (current) return;
  state_.reset(new State{threads - 1, poll});
  current = state_.get();
}

Job::~Job() {
  if (state_) current = nullptr;
}

void checkpoint() {
  Job::State& job = *current;
  if (job.stopped) throw Cancelled();
  if (job.owner != std::this_thread::get_id() || Clock::now() - job.polled < kPollInterval) return;
  job.poll();
  job.polled = Clock::now();
}

void parallel_for(int count, int max_threads, const std::function<void(int)>& task) {
  Job::State& job = *current;
  std::atomic<int> next = 0;
  std::exception_ptr error;
  std::once_flag first_error;

  const auto guarded = [&](auto step) {
    try {
      step();
    } catch (const Cancelled&) {  // the cause is reported by the thread that met it
      job.stopped = true;
    } catch (...) {
      std::call_once(first_error, [&] { error = std::current_exception(); });
      job.stopped = true;
    }
  };
  const auto work = [&] {
    for (int i = next++; i < count; i = next++) {
      checkpoint();
      task(i);
    }
  };

  std::vector<std::future<void>> helpers;
  while (int(helpers.size()) + 1 < std::min(count, max_threads) && job.take_thread()) {
    try {
      helpers.push_back(std::async(std::launch::async, [&] {
        current = &job;
        guarded(work);
        current = nullptr;
        ++job.idle_threads;
      }));
    } catch (const std::system_error&) {  // the system has no more threads: do with fewer
      break;
    }
  }
  guarded(work);
  ++job.idle_threads;  // while this one waits, loops nested in the helpers may start another
  for (const auto& helper : helpers)
    while (helper.wait_for(kPollInterval) != std::future_status::ready) guarded(checkpoint);
  --job.idle_threads;

  if (error) std::rethrow_exception(error);
  if (job.stopped) throw Cancelled();
}

}  // namespace gridproj
