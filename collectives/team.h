// Some consecutive ranks of a job, as a communicator of their own.
#pragma once

#include "collectives/communicator.h"
#include "tensor/layout.h"

namespace partita {

// Its ranks count from 0. Errors name ranks as the job does.
class TeamCommunicator final : public Communicator {
 public:
  // This rank is a member.
  TeamCommunicator(Communicator& job, const Team& team);

  void Poll() override { job_.Poll(); }
  void defer_interrupt(bool deferred) override { job_.defer_interrupt(deferred); }

 protected:
  void Transport(std::span<const Message> sends, std::span<const Message> receives) override {
    job_.Exchange(InJob(sends), InJob(receives));
  }
  std::unique_ptr<Flight> StartTransport(std::span<const Message> sends,
                                         std::span<const Message> receives, int channel) override {
    return job_.Start(InJob(sends), InJob(receives), channel);
  }

 private:
  std::vector<Message> InJob(std::span<const Message> messages) const;

  Communicator& job_;
  int first_;
};

}  // namespace partita
