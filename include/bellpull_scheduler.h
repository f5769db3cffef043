/* The interface of a scheduling policy for `bellpull run --scheduler FILE`. See docs/scheduling.md.
 *
 * A plug-in is a shared library that defines `bellpull_scheduler`. The runtime makes an instance of
 * it for each GPU. Calls come from any thread, one at a time, and must not block or call HIP. All
 * that a call is given, or gets from `gpu`, is valid until it returns. */

#ifndef BELLPULL_SCHEDULER_H
#define BELLPULL_SCHEDULER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A plug-in of any other version is refused. */
#define BELLPULL_SCHEDULER_VERSION 1

enum { BELLPULL_KERNEL, BELLPULL_COPY, BELLPULL_FILL, BELLPULL_WAIT, BELLPULL_WRITE, BELLPULL_GRAPH };
enum { BELLPULL_AQL, BELLPULL_PM4, BELLPULL_SDMA };
enum { BELLPULL_LOW, BELLPULL_NORMAL, BELLPULL_HIGH };
/* What `place` returns, if not a queue: the stream's own queue, or one with no work. */
enum { BELLPULL_STAY = -1, BELLPULL_IDLE = -2 };

typedef struct bellpull_work {
    uint64_t id;          /* Counts from 1 in the order of submission. */
    const char *name;     /* A program's kernel, or else "copy", "fill" and so on. */
    uint32_t kind;        /* BELLPULL_KERNEL and so on. */
    uint32_t queue;       /* The AQL queue that orders it. */
    uint32_t engine_kind; /* The kind of the queue that runs it: BELLPULL_AQL and so on. */
    uint32_t engine;      /* That queue, among those of its kind. */
    uint64_t stream_id;   /* Unique in the process. */
    uint32_t stream;      /* The number by which keys name the stream. */
    uint32_t priority;    /* BELLPULL_LOW and so on. */
    uint32_t weight;      /* The key `weight`, or 1. */
    bool in_graph;
    uint64_t deadline_ns;  /* The key `deadline`, or 0. */
    uint64_t submitted_ns; /* By the clock of `now_ns`. */
    uint64_t bytes;        /* What it copies or fills. */
    /* The rest are 0 unless a kernel does the work. */
    uint32_t grid[3];  /* In blocks. */
    uint32_t block[3]; /* In threads. */
    uint32_t vgprs, sgprs;
    uint32_t shared_bytes;         /* Of a block, static and dynamic. */
    uint32_t dynamic_shared_bytes; /* The dynamic part. */
    uint32_t private_bytes;        /* Of a thread. */
} bellpull_work;

/* Each function takes the pointer that the call was given. */
typedef struct bellpull_gpu bellpull_gpu;
struct bellpull_gpu {
    uint32_t device;
    uint32_t compute_units;
    uint64_t now_ns; /* The host's monotonic clock. */
    /* The held work that can be released, oldest first, or NULL if none can. `count` may be NULL. */
    const bellpull_work *(*ready)(bellpull_gpu *, size_t *count);
    /* The same for work that has been released and has not ended, but for that of stalled queues. */
    const bellpull_work *(*running)(bellpull_gpu *, size_t *count);
    /* How much is running. */
    size_t (*in_flight)(bellpull_gpu *);
    /* Publishes work, and returns true, if it is ready. */
    bool (*release)(bellpull_gpu *, uint64_t id);
    /* Sets the one timer, which calls `decide` once `now_ns` has reached the time. */
    void (*wake_at)(bellpull_gpu *, uint64_t time_ns);
    /* These return whether the queue is now as asked. */
    bool (*set_suspended)(bellpull_gpu *, uint32_t queue, bool suspended);
    bool (*set_priority)(bellpull_gpu *, uint32_t queue, uint32_t priority);
    bool (*set_cu_mask)(bellpull_gpu *, uint32_t queue, const uint32_t *mask, size_t words);
};

/* All but `version`, `name` and `decide` may be NULL. */
typedef struct bellpull_policy {
    uint32_t version; /* BELLPULL_SCHEDULER_VERSION */
    const char *name;
    /* Sets `*state` and returns NULL, or returns why it cannot. `keys` is "key=value,..." without
     * those that every policy has. An instance may be made only to check them. */
    const char *(*create)(void **state, const char *keys);
    /* Not called for the instances that are in use when the program ends. */
    void (*destroy)(void *state);
    /* Chooses the queue for work that has no id or queue yet. */
    int64_t (*place)(void *state, const bellpull_work *, bellpull_gpu *);
    /* Hears of new work, which is held until it is released. */
    void (*submitted)(void *state, const bellpull_work *, bellpull_gpu *);
    /* Hears that work has ended. The times are by the GPU's clock. */
    void (*completed)(void *state, const bellpull_work *, uint64_t start_ns, uint64_t end_ns, bellpull_gpu *);
    /* Releases what it will. It is called whenever anything has changed, and again after a call that
     * released work, if more is ready. */
    void (*decide)(void *state, bellpull_gpu *);
} bellpull_policy;

extern __attribute__((visibility("default"))) const bellpull_policy bellpull_scheduler;

#ifdef __cplusplus
}
#endif

#endif
