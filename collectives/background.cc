#include "collectives/background.h"

#include <vector>

namespace partita {
namespace {

// Either some work, or an exchange.
struct Action {
  std::function<void()> work;
  std::vector<Message> sends;
  std::vector<Message> receives;
};

class Recorder final : public Communicator {
 public:
  explicit Recorder(const Communicator& comm) : Communicator(comm.rank(), comm.size()) {
    set_hosts(comm.hosts());
  }

  void Then(const std::function<void()>& work) override { actions_.push_back({work}); }
  std::vector<Action> TakeActions() { return std::move(actions_); }

 protected:
  void Transport(std::span<const Message> sends, std::span<const Message> receives) override {
    actions_.push_back({nullptr, {sends.begin(), sends.end()}, {receives.begin(), receives.end()}});
  }
  std::unique_ptr<Flight> StartTransport(std::span<const Message> /*sends*/,
                                         std::span<const Message> /*receives*/,
                                         int /*channel*/) override {
    throw std::logic_error("a collective in the background starts no flights of its own");
  }

 private:
  std::vector<Action> actions_;
};

class Replay final : public Flight {
 public:
  Replay(Communicator& comm, std::vector<Action> actions)
      : comm_(comm), actions_(std::move(actions)) {}

  bool Advance() override {
    while (!exchange_ || exchange_->Advance()) {
      exchange_ = nullptr;
      if (next_ == actions_.size()) return true;
      const Action& action = actions_[next_++];
      if (action.work) {
        action.work();
      } else {
        exchange_ = comm_.Start(action.sends, action.receives, /*channel=*/0);
        set_bytes_received(bytes_received() + exchange_->bytes_received());
      }
    }
    return false;
  }

  void Wait() override {
    while (!Advance()) exchange_->Wait();
  }

 private:
  Communicator& comm_;
  std::vector<Action> actions_;
  size_t next_ = 0;
  std::unique_ptr<Flight> exchange_;
};

}  // namespace

std::unique_ptr<Flight> StartInBackground(Communicator& comm,
                                          const std::function<void(Communicator&)>& collective) {
  Recorder recorder(comm);
  collective(recorder);
  auto flight = std::make_unique<Replay>(comm, recorder.TakeActions());
  flight->Advance();
  return flight;
}

}  // namespace partita
