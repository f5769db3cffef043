// Shortest first: of the work that is ready, release what was quickest last time.

#include <bellpull_scheduler.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 4096 };
struct state {
    int window;
    uint64_t last_ns[SLOTS]; // By a hash of the name. A kernel that has never run sorts first.
};

static uint64_t *last_ns(struct state *state, const bellpull_work *work) {
    size_t hash = 0;
    for (const char *c = work->name; *c; c++) hash = 31 * hash + *c;
    return &state->last_ns[hash % SLOTS];
}

static const char *create(void **out, const char *keys) {
    int window = 1, length = 0;
    sscanf(keys, "window=%5d%n", &window, &length);
    if (keys[length] || window < 1) return "its only key is window, a number above 0";
    struct state *state = *out = calloc(1, sizeof *state);
    if (!state) return "out of memory";
    state->window = window;
    return NULL;
}

static void completed(void *state, const bellpull_work *work, uint64_t start_ns, uint64_t end_ns,
                      bellpull_gpu *gpu) {
    (void)gpu;
    *last_ns(state, work) = end_ns - start_ns;
}

static void decide(void *opaque, bellpull_gpu *gpu) {
    struct state *state = opaque;
    size_t count;
    const bellpull_work *ready = gpu->ready(gpu, &count), *next = ready;
    for (size_t i = 1; i < count; i++)
        if (*last_ns(state, &ready[i]) < *last_ns(state, next)) next = &ready[i];
    if (next && gpu->in_flight(gpu) < (size_t)state->window) gpu->release(gpu, next->id);
}

const bellpull_policy bellpull_scheduler = {
    .version = BELLPULL_SCHEDULER_VERSION,
    .name = "shortest-first",
    .create = create,
    .destroy = free,
    .completed = completed,
    .decide = decide,
};
