// Threads that live no longer than the call that starts them, so forked children inherit none.
#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>

namespace gridproj {

// Thrown in every thread of a job once one of them has failed.
struct Cancelled : std::exception {};

// The threads that one call may use, and its way to be interrupted. A job opened inside another
// job shares that one's threads.
class Job {
 public:
  // `poll` runs on the calling thread several times a second, and throws to stop the job.
  Job(int threads, void (*poll)());
  ~Job();

  struct State;

 private:
  std::unique_ptr<State> state_;
};

// Throws if the job was stopped. Long loops call it every few milliseconds at least.
void checkpoint();

// Runs task(0) .. task(count - 1) on at most `max_threads` of the job's idle threads.
void parallel_for(int count, int max_threads, const std::function<void(int)>& task);

// Runs task(begin, end) on each stretch of `step` among `count` items, on all idle threads.
void parallel_ranges(int count, int step, auto task) {
  const int tasks = (count + step - 1) / step;
  parallel_for(tasks, tasks, [&](int i) { task(i * step, std::min(count, (i + 1) * step)); });
}

}  // namespace gridproj
