// A sender leaves an offer in the receiver's mailbox, and the receiver copies straight from the
// sender's view to its own, so each byte moves once.
#include "collectives/threads.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace partita {
namespace {

struct Offer {
  int sender;
  const View* view;
  bool taken = false;  // The receiver is copying it.
};

struct Mailbox {
  std::list<Offer> offers;
  int unread_sends = 0;
  std::condition_variable changed;
};

struct World {
  explicit World(int ranks) : mailboxes(ranks) {}

  void Fail(std::exception_ptr error) {
    const std::scoped_lock lock(mutex);
    if (!failure) failure = std::move(error);
    for (Mailbox& mailbox : mailboxes) mailbox.changed.notify_one();
  }

  std::mutex mutex;
  std::vector<Mailbox> mailboxes;
  std::exception_ptr failure;
};

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(World& world, int rank)
      : Communicator(rank, static_cast<int>(world.mailboxes.size())),
        world_(world),
        own_(world.mailboxes[rank]) {}

 protected:
  void Transport(std::span<const Message> sends, std::span<const Message> receives) override {
    Lock lock(world_.mutex);
    for (const Message& send : sends) {
      world_.mailboxes[send.peer].offers.push_back({rank(), &send.view});
      world_.mailboxes[send.peer].changed.notify_one();
      ++own_.unread_sends;
    }
    for (const Message& receive : receives) {
      auto offer = own_.offers.end();
      const auto offered = [&] {
        offer = std::ranges::find(own_.offers, receive.peer, &Offer::sender);
        return offer != own_.offers.end();
      };
      if (!Wait(lock, offered)) GiveUp(lock, {receive.peer});
      offer->taken = true;
      lock.unlock();
      Copy(*offer->view, receive.view);
      lock.lock();
      own_.offers.erase(offer);
      Mailbox& sender = world_.mailboxes[receive.peer];
      if (--sender.unread_sends == 0) sender.changed.notify_one();
    }
    if (!Wait(lock, [&] { return own_.unread_sends == 0; })) GiveUp(lock, {});
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  template <typename Ready>
  bool Wait(Lock& lock, Ready ready) {
    const auto over = [&] { return ready() || world_.failure; };
    if (timeout() > Seconds::zero()) {
      own_.changed.wait_for(lock, timeout(), over);
    } else {
      own_.changed.wait(lock, over);
    }
    return ready();
  }

  // The offers point into the caller's memory, so none may be left behind.
  [[noreturn]] void GiveUp(Lock& lock, std::vector<int> late) {
    for (int peer = 0; peer < size(); ++peer) {
      const size_t withdrawn = world_.mailboxes[peer].offers.remove_if(
          [&](const Offer& offer) { return offer.sender == rank() && !offer.taken; });
      own_.unread_sends -= static_cast<int>(withdrawn);
      if (withdrawn > 0) late.push_back(peer);
    }
    own_.changed.wait(lock, [&] { return own_.unread_sends == 0; });
    if (world_.failure) throw TransportError("another rank failed");
    throw TimedOut(late);
  }

  World& world_;
  Mailbox& own_;
};

}  // namespace

void RunOnThreads(int ranks, const std::function<void(Communicator&)>& rank_main) {
  World world(ranks);
  const auto run = [&](int rank) {
    try {
      ThreadCommunicator comm(world, rank);
      rank_main(comm);
    } catch (...) {
      world.Fail(std::current_exception());
    }
  };
  {
    std::vector<std::jthread> threads;
    try {
      for (int rank = 1; rank < ranks; ++rank) threads.emplace_back(run, rank);
      run(0);
    } catch (...) {
      world.Fail(std::current_exception());
    }
  }
  if (world.failure) std::rethrow_exception(world.failure);
}

}  // namespace partita
