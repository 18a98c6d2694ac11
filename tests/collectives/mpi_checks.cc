// The transport checks as an MPI program: mpi_checks CHUNK_BYTES LARGE_COUNT RING_BYTES.
#include <gtest/gtest.h>

#include <iostream>
#include <string>
#include <vector>

#include "collectives/mpi/world.h"
#include "tests/collectives/checks.h"

namespace partita {
namespace {

std::vector<std::string> arguments;

TEST(Mpi, PassesTheTransportChecks) {
  const MpiWorld world;
  const auto comm = world.Connect({.shared_memory = arguments.at(3) != "0",
                                   .ring_bytes = std::stoll(arguments.at(3)),
                                   .chunk_bytes = std::stoll(arguments.at(1))});
  std::cout << (comm->has_rings() ? "through rings\n" : "through MPI\n");
  comm->set_timeout(std::chrono::seconds(300));
  CheckCollectives(*comm);
  if (comm->size() > 1) CheckLargeCounts(*comm, std::stoll(arguments.at(2)));
}

}  // namespace
}  // namespace partita

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  partita::arguments.assign(argv, argv + argc);
  return RUN_ALL_TESTS();
}
