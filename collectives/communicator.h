// One rank's connection to the others.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/tensor.h"
#include "tensor/view.h"

namespace partita {

// A peer is late or lost. The ranks are then out of step, and the communicator is of no more use.
class TransportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Timeout : public TransportError {
 public:
  // Every message has these words, by which the process that runs mpirun knows a time-out.
  static constexpr std::string_view kWords = "timed out after waiting";

  using TransportError::TransportError;
};

// The host program has asked a run to end, as at Ctrl-C.
class Interrupted : public TransportError {
 public:
  Interrupted() : TransportError("interrupted") {}
};

struct Message {
  int peer = 0;
  View view;
};

// An exchange that goes on in the background.
class Flight {
 public:
  Flight() = default;
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  virtual ~Flight() = default;

  // Moves what can be moved without waiting, and returns whether it is over.
  virtual bool Advance() = 0;
  virtual void Wait() = 0;

  // Known once it is over.
  int64_t bytes_received() const { return bytes_received_; }
  void set_bytes_received(int64_t bytes) { bytes_received_ = bytes; }

 private:
  int64_t bytes_received_ = 0;
};

// A transport implements one operation, the general exchange, and the collectives are built on it.
// So every transport moves the same bytes and, on the same hosts, adds in the same order.
class Communicator {
 public:
  using Seconds = std::chrono::duration<double>;

  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(everyone_.size()); }
  const std::vector<int>& everyone() const { return everyone_; }  // 0, 1, 2...

  // Returns when every receive is filled and every send may be overwritten. Between two ranks,
  // the n-th send meets the n-th receive, which has the same shape and dtype but any strides.
  // Empty messages, and so their peers, take no part. A rank does not send to itself.
  void Exchange(std::vector<Message> sends, std::vector<Message> receives);
  // The same without waiting. Its messages meet only those of the same `channel`, and the flights
  // that receive on one channel are to be finished in the order of their starts.
  std::unique_ptr<Flight> Start(std::vector<Message> sends, std::vector<Message> receives,
                                int channel);
  // Does a collective's own work between two exchanges, such as adding up what has arrived.
  virtual void Then(const std::function<void()>& work) { work(); }

  // On rank 0: from now on, whenever it waits, it answers the other ranks' requests with this.
  using Service = std::function<std::string(int rank, const std::string& request)>;
  virtual void Serve(const Service& /*service*/) {}
  // Not collective. Only ranks that are processes can ask.
  virtual std::string AskRoot(const std::string& /*request*/) {
    throw std::logic_error("these ranks cannot ask rank 0");
  }

  // For each rank, a number for its host. Empty if all share one.
  const std::vector<int>& hosts() const { return hosts_; }
  void set_hosts(std::vector<int> hosts) { hosts_ = std::move(hosts); }

  // Whether this rank reaches the others of its host through rings in shared memory.
  virtual bool has_rings() const { return false; }

  int64_t bytes_received() const { return bytes_received_; }

  // The longest that one Exchange may wait; zero for no limit.
  Seconds timeout() const { return timeout_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }

  // `interrupt` is asked every kPollPeriod, in waits and in Poll, whether to throw Interrupted.
  void set_interrupt(std::function<bool()> interrupt) { interrupt_ = std::move(interrupt); }

  // Is told whom an exchange waits for once that has taken a second, and at its end no rank.
  using WaitObserver = std::function<void(const std::vector<int>& ranks)>;
  void set_wait_observer(WaitObserver observer) { wait_observer_ = std::move(observer); }

  // While it is deferred, `interrupt` is not asked.
  virtual void defer_interrupt(bool deferred) { deferred_ = deferred; }

  // For long work to call now and then. Throws TransportError if there is no point in going on.
  virtual void Poll();

 protected:
  static constexpr Seconds kPollPeriod{0.05};

  bool interruptible() const { return interrupt_ != nullptr; }

  Communicator(int rank, int size) : rank_(rank), everyone_(size) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
  }

  virtual void Transport(std::span<const Message> sends, std::span<const Message> receives) = 0;
  virtual std::unique_ptr<Flight> StartTransport(std::span<const Message> sends,
                                                 std::span<const Message> receives,
                                                 int channel) = 0;

  Timeout TimedOut(const std::vector<int>& late_peers, const std::string& cause = "") const;
  void TellOfWait(const std::vector<int>& ranks) const {
    if (wait_observer_) wait_observer_(ranks);
  }

 private:
  int rank_;
  std::vector<int> everyone_;
  std::vector<int> hosts_;
  int64_t bytes_received_ = 0;
  Seconds timeout_{0};
  std::function<bool()> interrupt_;
  bool deferred_ = false;
  WaitObserver wait_observer_;
  std::chrono::steady_clock::time_point polled_;
};

// "rank 3", or "ranks 0-2, 5".
std::string RanksText(std::vector<int> ranks);

}  // namespace partita
