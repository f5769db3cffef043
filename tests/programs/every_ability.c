// A plug-in that prints what it is told and calls every function that it is given, so that the
// header is checked against the runtime. With -DHOLD it releases nothing.

#include <bellpull_scheduler.h>
#include <inttypes.h>
#include <stdio.h>

#ifndef VERSION
#define VERSION BELLPULL_SCHEDULER_VERSION
#endif

static int64_t place(void *state, const bellpull_work *work, bellpull_gpu *gpu) {
    return work->stream == 2 ? 0 : BELLPULL_STAY;
}

static void submitted(void *state, const bellpull_work *w, bellpull_gpu *gpu) {
    printf("%s kind=%u queue=%u engine=%u/%u stream=%u priority=%u weight=%u graph=%d deadline=%" PRIu64
           " bytes=%" PRIu64 " grid=%u block=%u registers=%d memory=%u/%u/%u units=%u now=%d\n",
           w->name, w->kind, w->queue, w->engine_kind, w->engine, w->stream, w->priority, w->weight,
           w->in_graph, w->deadline_ns, w->bytes, w->grid[0], w->block[2], w->vgprs && w->sgprs,
           w->shared_bytes, w->dynamic_shared_bytes, w->private_bytes, gpu->compute_units,
           w->submitted_ns == gpu->now_ns);
}

// Each piece of work starts suspended, for 100 us.
static void decide(void *state, bellpull_gpu *gpu) {
#ifndef HOLD
    static uint64_t resume_ns;
    const uint32_t mask = 0x1;
    const bellpull_work *running = gpu->running(gpu, NULL), *next = gpu->ready(gpu, NULL);
    if (running && gpu->now_ns >= resume_ns) gpu->set_suspended(gpu, running->queue, false);
    if (!next || gpu->in_flight(gpu)) return;
    gpu->set_suspended(gpu, next->queue, true);
    gpu->set_priority(gpu, next->queue, BELLPULL_HIGH);
    gpu->set_cu_mask(gpu, next->queue, &mask, 1);
    gpu->release(gpu, next->id);
    gpu->wake_at(gpu, resume_ns = gpu->now_ns + 100000);
#endif
}

const bellpull_policy bellpull_scheduler = {
    .version = VERSION, .name = "every-ability", .place = place, .submitted = submitted, .decide = decide};
