#include "backend/cpu/batch.h"

#include "base/integer.h"

#include <dunnage/tools.h>

#include <stdlib.h>
#include <string.h>

enum {
    /* A command this large spreads over the threads itself, and gains nothing from company. */
    WIDE_COST = 4 << 20,
    /* Less than this is over before a second thread has woken. */
    SHARED_COST = 128 << 10,
    COPY_PIECE = 1 << 20,
};

/* The works are followed by the jobs that they point to. */
typedef struct works_op {
    dn_cpu_op base;
    size_t count;
    dn_work works[];
} works_op;

static void run_works(const dn_cpu *cpu, const dn_cpu_op *op)
{
    const works_op *all = (const works_op *)op;
    for (size_t first = 0, count; first < all->count; first += count) {
        count = dn_leading_moves(all->count - first, &all->works[first]);
        if (count)
            dn_cpu_move(cpu, count, &all->works[first]);
        else
            dn_cpu_compute(cpu, &all->works[first++]);
    }
}

dunnage_status dn_cpu_prepare_works(dn_backend *backend, size_t count, const dn_work *works,
                                    bool compile_later, dn_code *code)
{
    (void)compile_later;
    (void)backend;
    works_op *op = dn_code_append(code, sizeof *op + count * (sizeof(dn_work) + sizeof(dn_job)));
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (works_op){{run_works, 0}, count};
    dn_job *jobs = (dn_job *)&op->works[count];
    for (size_t i = 0; i < count; i++) {
        jobs[i] = *works[i].job;
        op->works[i] = works[i];
        op->works[i].job = &jobs[i];
        op->base.cost += dn_job_cost(&jobs[i]);
    }
    return DUNNAGE_OK;
}

typedef struct cpu_copy_op {
    dn_cpu_op base;
    uint8_t *to;
    const uint8_t *from;
    size_t size;
} cpu_copy_op;

static void copy_piece(void *context, size_t index)
{
    const cpu_copy_op *op = context;
    const size_t start = index * COPY_PIECE;
    memcpy(op->to + start, op->from + start, DN_MIN(op->size - start, COPY_PIECE));
}

static void run_copy(const dn_cpu *cpu, const dn_cpu_op *op)
{
    cpu_copy_op copy = *(const cpu_copy_op *)op;
    dn_pool_for(cpu->pool, (copy.size + COPY_PIECE - 1) / COPY_PIECE, copy_piece, &copy);
}

dunnage_status dn_cpu_prepare_copy(dn_backend *backend, dn_place to, dn_place from, uint64_t size,
                                   dn_code *code)
{
    (void)backend;
    cpu_copy_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (cpu_copy_op){
        {run_copy, 2 * size}, to.block->mapped + to.offset, from.block->mapped + from.offset, size};
    return DUNNAGE_OK;
}

typedef struct cpu_replay_op {
    dn_cpu_op base;
    const dn_cpu_batch *batch;
} cpu_replay_op;

static void run_replay(const dn_cpu *cpu, const dn_cpu_op *op)
{
    dn_cpu_batch_run(cpu, ((const cpu_replay_op *)op)->batch);
}

dunnage_status dn_cpu_prepare_replay(dn_batch *batch, dn_code *code)
{
    cpu_replay_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (cpu_replay_op){{run_replay, DN_CPU_UNKNOWN_COST}, (const dn_cpu_batch *)batch};
    return DUNNAGE_OK;
}

dunnage_status dn_cpu_batch_create(dn_backend *backend, dn_lane lane, bool replayed,
                                   dn_batch **batch)
{
    (void)replayed;
    dn_cpu_batch *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_cpu_batch){.base = {backend, lane}};
    *batch = &made->base;
    return DUNNAGE_OK;
}

void dn_cpu_batch_destroy(dn_batch *batch)
{
    free(((dn_cpu_batch *)batch)->entries.items);
    free(batch);
}

dunnage_status dn_cpu_batch_record(dn_batch *base, size_t count, const dn_entry *entries)
{
    dn_cpu_batch *batch = (dn_cpu_batch *)base;
    DN_TRY(DN_ARRAY_RESERVE(&batch->entries, count));
    for (size_t i = 0; i < count; i++)
        batch->entries.items[i] = entries[i];
    batch->entries.count = count;
    return DUNNAGE_OK;
}

static uint64_t cost_of(const dn_entry *entry)
{
    uint64_t cost = 0;
    const dn_cpu_op *op;
    for (size_t position = 0; (op = dn_code_next(entry->code, &position));)
        cost += op->cost;
    return cost;
}

static void run_entry(const dn_cpu *cpu, const dn_entry *entry)
{
    if (entry->times)
        entry->times->start = dn_clock_now();
    const dn_cpu_op *op;
    for (size_t position = 0; (op = dn_code_next(entry->code, &position));)
        op->run(cpu, op);
    if (entry->times)
        entry->times->end = dn_clock_now();
}

typedef struct level {
    const dn_cpu *cpu;
    const dn_entry *entries;
} level;

static void run_if_narrow(void *context, size_t index)
{
    const level *all = context;
    if (cost_of(&all->entries[index]) < WIDE_COST)
        run_entry(all->cpu, &all->entries[index]);
}

static void run_level(const dn_cpu *cpu, size_t count, const dn_entry *entries)
{
    uint64_t narrow_cost = 0;
    size_t narrow_count = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t cost = cost_of(&entries[i]);
        if (cost >= WIDE_COST) {
            run_entry(cpu, &entries[i]);
        } else {
            narrow_cost += cost;
            narrow_count++;
        }
    }
    const bool shared = narrow_count > 1 && narrow_cost >= SHARED_COST;
    dn_pool_for(shared ? cpu->pool : NULL, count, run_if_narrow, &(level){cpu, entries});
}

void dn_cpu_batch_run(const dn_cpu *cpu, const dn_cpu_batch *batch)
{
    const dn_entry *entries = batch->entries.items;
    for (size_t first = 0, end = 1; first < batch->entries.count; first = end++) {
        while (end < batch->entries.count && !entries[end].barrier)
            end++;
        run_level(cpu, end - first, &entries[first]);
    }
}
