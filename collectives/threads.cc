// A sender leaves an offer in the receiver's mailbox, and the receiver copies straight from the
// sender's view to its own, so each byte moves once.
#include "collectives/threads.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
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
  // Copies of what was sent in the background, by sender and channel. Such a sender never waits.
  std::map<std::pair<int, int>, std::list<Tensor>> letters;
  int unread_sends = 0;
  std::condition_variable changed;
};

}  // namespace

struct ThreadMail {
  explicit ThreadMail(int ranks) : mailboxes(ranks) {}

  void Fail(std::exception_ptr error) {
    const std::scoped_lock lock(mutex);
    if (!failed.exchange(true)) failure = std::move(error);
    for (Mailbox& mailbox : mailboxes) mailbox.changed.notify_one();
  }

  std::mutex mutex;
  std::vector<Mailbox> mailboxes;
  std::exception_ptr failure;
  std::atomic<bool> failed = false;
};

namespace {

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(ThreadMail& mail, int rank)
      : Communicator(rank, static_cast<int>(mail.mailboxes.size())),
        mail_(mail),
        own_(mail.mailboxes[rank]) {}

  void Poll() override {
    if (mail_.failed) throw TransportError("another rank failed");
    Communicator::Poll();
  }

 protected:
  void Transport(std::span<const Message> sends, std::span<const Message> receives) override {
    Lock lock(mail_.mutex);
    for (const Message& send : sends) {
      mail_.mailboxes[send.peer].offers.push_back({rank(), &send.view});
      mail_.mailboxes[send.peer].changed.notify_one();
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
      Mailbox& sender = mail_.mailboxes[receive.peer];
      if (--sender.unread_sends == 0) sender.changed.notify_one();
    }
    if (!Wait(lock, [&] { return own_.unread_sends == 0; })) GiveUp(lock, {});
  }

  std::unique_ptr<Flight> StartTransport(std::span<const Message> sends,
                                         std::span<const Message> receives, int channel) override {
    for (const Message& send : sends) {
      Tensor letter = DenseCopy(send.view);
      const Lock lock(mail_.mutex);
      mail_.mailboxes[send.peer].letters[{rank(), channel}].push_back(std::move(letter));
      mail_.mailboxes[send.peer].changed.notify_one();
    }
    return std::make_unique<Delivery>(*this, receives, channel);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  class Delivery final : public Flight {
   public:
    Delivery(ThreadCommunicator& comm, std::span<const Message> receives, int channel)
        : comm_(comm), awaited_(receives.begin(), receives.end()), channel_(channel) {}

    bool Advance() override {
      while (!awaited_.empty() && comm_.TakeLetter(awaited_.front(), channel_, /*waits=*/false))
        awaited_.pop_front();
      return awaited_.empty();
    }

    void Wait() override {
      for (; !awaited_.empty(); awaited_.pop_front())
        comm_.TakeLetter(awaited_.front(), channel_, /*waits=*/true);
    }

   private:
    ThreadCommunicator& comm_;
    std::list<Message> awaited_;
    int channel_;
  };

  bool TakeLetter(const Message& receive, int channel, bool waits) {
    Lock lock(mail_.mutex);
    std::list<Tensor>& letters = own_.letters[{receive.peer, channel}];
    if (waits && !Wait(lock, [&] { return !letters.empty(); })) GiveUp(lock, {receive.peer});
    if (letters.empty()) return false;
    const Tensor letter = std::move(letters.front());
    letters.pop_front();
    lock.unlock();
    Copy(letter.view(), receive.view);
    return true;
  }

  template <typename Ready>
  bool Wait(Lock& lock, Ready ready) {
    const auto over = [&] { return ready() || mail_.failed; };
    if (timeout() > Seconds::zero()) {
      own_.changed.wait_for(lock, timeout(), over);
    } else if (!interruptible()) {
      own_.changed.wait(lock, over);
    } else {
      while (!own_.changed.wait_for(lock, kPollPeriod, over)) {
        lock.unlock();
        try {
          Communicator::Poll();
        } catch (const Interrupted&) {
          mail_.Fail(std::current_exception());
        }
        lock.lock();
      }
    }
    return ready();
  }

  // The offers point into the caller's memory, so none may be left behind.
  [[noreturn]] void GiveUp(Lock& lock, std::vector<int> late) {
    for (int peer = 0; peer < size(); ++peer) {
      const size_t withdrawn = mail_.mailboxes[peer].offers.remove_if(
          [&](const Offer& offer) { return offer.sender == rank() && !offer.taken; });
      own_.unread_sends -= static_cast<int>(withdrawn);
      if (withdrawn > 0) late.push_back(peer);
    }
    own_.changed.wait(lock, [&] { return own_.unread_sends == 0; });
    if (mail_.failed) throw TransportError("another rank failed");
    throw TimedOut(late);
  }

  ThreadMail& mail_;
  Mailbox& own_;
};

}  // namespace

ThreadWorld::ThreadWorld(int ranks) : mail_(std::make_unique<ThreadMail>(ranks)) {
  for (int rank = 0; rank < ranks; ++rank) {
    communicators_.push_back(std::make_unique<ThreadCommunicator>(*mail_, rank));
  }
}

ThreadWorld::~ThreadWorld() = default;

void ThreadWorld::Run(const std::function<void(Communicator&)>& rank_main) {
  const auto run = [&](size_t rank) {
    try {
      rank_main(*communicators_[rank]);
    } catch (...) {
      mail_->Fail(std::current_exception());
    }
  };
  {
    std::vector<std::jthread> threads;
    try {
      for (size_t rank = 1; rank < communicators_.size(); ++rank) threads.emplace_back(run, rank);
      run(0);
    } catch (...) {
      mail_->Fail(std::current_exception());
    }
  }
  if (!mail_->failed.exchange(false)) return;
  for (Mailbox& mailbox : mail_->mailboxes) mailbox.letters.clear();
  std::rethrow_exception(std::exchange(mail_->failure, nullptr));
}

}  // namespace partita
