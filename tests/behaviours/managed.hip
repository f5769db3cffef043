// Managed variables. They are apart because they change how a program starts.

#include "process.h"

__managed__ int shared_count = 5;
__managed__ double table[600] = {1.5, 2.5};

__global__ void add_to_count(int amount) { shared_count += amount; }
__global__ void sum_table() { table[599] = table[0] + table[1] + table[598]; }

CASE(the_host_may_use_a_managed_variable_before_any_call) {
  SEE(shared_count, 5);
  table[598] = 3;
  sum_table<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());
  SEE(table[599], 7.0);
}

CASE_ON("*+*", every_device_shares_a_managed_variable) {
  for (int device : {0, 1, 0}) {
    CHECK(hipSetDevice(device));
    add_to_count<<<1, 1>>>(10);
    CHECK(hipDeviceSynchronize());
    shared_count += 100;
  }
  SEE(shared_count, 335);
}

CASE(copies_reach_a_managed_variable) {
  const int nine = 9;
  SEE(hipMemcpy(&shared_count, &nine, sizeof nine, hipMemcpyDefault), hipSuccess);
  add_to_count<<<1, 1>>>(1);
  SEE(RESULT(int, hipMemcpy, &shared_count, sizeof nine, hipMemcpyDeviceToHost), 10);
}

// B1
CASE(managed_variables_leave_a_program_free_to_fork) {
  auto count = [] {
    add_to_count<<<1, 1>>>(1);
    SEE(hipDeviceSynchronize(), hipSuccess);
    SEE(shared_count, 6);
  };
  in_child(count);
  count();
}
