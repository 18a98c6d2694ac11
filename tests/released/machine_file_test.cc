// A machine file that a release wrote still opens. test_stored.py has the other formats.
#include <gmock/gmock.h>

#include "planner/cost/machine.h"

namespace partita {
namespace {

TEST(Released, AMachineFileOfVersion1KeepsEveryNumber) {
  using testing::FieldsAre;
  const Machine machine = ReadMachineFile(STORED_FILES "/machine_v1.json");
  EXPECT_EQ(machine.kernel_seconds, 1.097e-7);
  EXPECT_EQ(machine.matrix_flops_per_second, 111.1e9);
  EXPECT_EQ(machine.vector_ops_per_second, 73.37e9);
  EXPECT_EQ(machine.packing_bytes_per_second, 5.214e9);
  EXPECT_EQ(machine.cache_bytes_per_second, 85.9e9);
  EXPECT_EQ(machine.memory_bytes_per_second, 16.83e9);
  EXPECT_EQ(machine.cache_bytes, 2097000);
  EXPECT_THAT(machine.within_host, FieldsAre(1.81e-6, 6.182e-7, 6.736e9));
  EXPECT_THAT(machine.between_hosts, FieldsAre(9e-5, 7e-6, 0.1e9));
  EXPECT_EQ(machine.merged_bytes, 262100);
  EXPECT_EQ(machine.ranks_per_host, 2);
  EXPECT_EQ(machine.memory_bytes, 11373091429);
}

}  // namespace
}  // namespace partita
