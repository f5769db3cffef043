// Device code that cases load at run time. It needs no headers, so it builds for generic targets.

#define KERNEL extern "C" __attribute__((global)) void

__attribute__((device)) int total = 10;

KERNEL add(int amount) { total += amount; }

// Its name starts with another's.
KERNEL add_one() { total += 1; }

KERNEL built_for_exact_target(int* answer) {
#if defined(__gfx1100__) || defined(__gfx942__)
  *answer = 1;
#else
  *answer = 0;
#endif
}
