/* Giving commands their places, submitting them, and retiring them once they have run. */
#include "base/interrupt.h"
#include "runtime/scheduler/state.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A submission costs as much as dozens of commands, so this many make it nearly free. */
    MOST_PER_SUBMISSION = 1024,
    /* Beyond these, enqueuing waits, so that memory stays bounded however far ahead the host is. */
    MOST_PLACED = 4 * MOST_PER_SUBMISSION,
    MOST_FLIGHTS = 64,
    /* This much work outlasts its submission, so it is not kept from a lane that might run dry. */
    EAGER_COST = 32 << 20,
    BUSY_FLIGHTS = 2,
    /* Less work than this is over before anyone could want to interrupt the wait for it. */
    BRIEF_COST = 4 << 20,
    INTERRUPT_NANOSECONDS = 20000000,
};

static void retire_through(dn_scheduler *scheduler, int index, uint64_t point)
{
    dn_lane_state *lane = &scheduler->lanes[index];
    while (lane->retired < point && lane->oldest) {
        dn_flight *flight = lane->oldest;
        /* What it waited for is done too, and errors must be settled in that order. */
        for (int other = 0; other < DN_LANE_COUNT; other++)
            retire_through(scheduler, other, flight->load.after[other]);
        if (flight->load.timed)
            scheduler->backend->calls->batch_read_times(flight->batch);
        scheduler->placed -= flight->load.commands.count;
        while (flight->load.commands.count)
            dn_command_retire(scheduler, dn_list_take(&flight->load.commands));
        dn_scheduler_prune(scheduler);

        assert(lane->retired < lane->submitted);
        lane->retired++;
        lane->oldest = flight->next;
        flight->next = lane->spare;
        lane->spare = flight;
    }
}

dunnage_status dn_lanes_collect(dn_scheduler *scheduler)
{
    dn_backend *backend = scheduler->backend;
    for (int lane = 0; lane < DN_LANE_COUNT && !scheduler->lost; lane++) {
        uint64_t point;
        if (!scheduler->lanes[lane].oldest)
            continue;
        DN_TRY(dn_scheduler_note(scheduler, backend->calls->poll(backend, (dn_lane)lane, &point)));
        retire_through(scheduler, lane, point);
    }
    return dn_scheduler_check(scheduler);
}

/* A command with nothing to run only passes its predecessors' order on. */
static bool takes_a_level(const dn_command *command)
{
    return command->body.code.count || command->timed;
}

/* Sorts the load's commands by level, by counting, and returns how many barriers they hold. */
static uint64_t list_entries(dn_scheduler *scheduler, const dn_load *load)
{
    size_t *starts = scheduler->level_starts.items;
    dn_entry *entries = scheduler->entries.items;
    memset(starts, 0, (load->top_level + 2) * sizeof *starts);
    for (const dn_command *command = load->commands.first; command; command = command->next) {
        if (takes_a_level(command))
            starts[command->level + 1]++;
    }
    for (uint32_t level = 0; level <= load->top_level; level++)
        starts[level + 1] += starts[level];
    const size_t count = scheduler->entries.count = starts[load->top_level + 1];

    uint64_t barriers = 0;
    for (dn_command *command = load->commands.first; command; command = command->next) {
        if (!takes_a_level(command))
            continue;
        entries[starts[command->level]++] = (dn_entry){
            .code = &command->body.code, .times = command->timed ? &command->times : NULL};
        barriers += command->body.barriers;
    }
    /* Each start has moved on to the next level's. */
    for (uint32_t level = 0; level < load->top_level && starts[level] < count; level++) {
        entries[starts[level]].barrier = true;
        barriers++;
    }
    return barriers;
}

static dunnage_status find_flight(dn_scheduler *scheduler, int index)
{
    dn_backend *backend = scheduler->backend;
    dn_lane_state *lane = &scheduler->lanes[index];
    if (lane->oldest)
        DN_TRY(dn_lanes_collect(scheduler));
    if (lane->spare)
        return DUNNAGE_OK;

    dn_flight *flight = calloc(1, sizeof *flight);
    if (!flight)
        return DN_FAIL_MEMORY();
    const dunnage_status status =
        backend->calls->batch_create(backend, (dn_lane)index, false, &flight->batch);
    if (status)
        free(flight);
    else
        lane->spare = flight;
    return status;
}

/* After a failure the load stays open, for the next try. */
static dunnage_status submit(dn_scheduler *scheduler, int index, bool awaited)
{
    const dn_backend_calls *calls = scheduler->backend->calls;
    dn_lane_state *lane = &scheduler->lanes[index];
    if (!lane->open.commands.count)
        return DUNNAGE_OK;
    DN_TRY(dn_scheduler_check(scheduler));
    DN_TRY(DN_ARRAY_RESERVE(&scheduler->entries, lane->open.commands.count));
    DN_TRY(DN_ARRAY_RESERVE(&scheduler->level_starts, lane->open.top_level + (size_t)2));
    DN_TRY(find_flight(scheduler, index));

    dn_flight *flight = lane->spare;
    const uint64_t barriers = list_entries(scheduler, &lane->open);
    dn_submission submission = {flight->batch, lane->submitted + 1, .awaited = awaited};
    memcpy(submission.after, lane->open.after, sizeof submission.after);
    dunnage_status status =
        calls->batch_record(flight->batch, scheduler->entries.count, scheduler->entries.items);
    if (!status)
        status = calls->submit(&submission);
    DN_TRY(dn_scheduler_note(scheduler, status));

    lane->spare = flight->next;
    flight->next = NULL;
    flight->load = lane->open;
    *(lane->oldest ? &lane->newest->next : &lane->oldest) = flight;
    lane->newest = flight;
    lane->open = (dn_load){0};
    lane->submitted++;
    scheduler->barriers += barriers;
    return DUNNAGE_OK;
}

dunnage_status dn_lanes_flush(dn_scheduler *scheduler)
{
    for (int lane = 0; lane < DN_LANE_COUNT; lane++)
        DN_TRY(submit(scheduler, lane, false));
    return DUNNAGE_OK;
}

dunnage_status dn_lanes_make_way(dn_scheduler *scheduler, const dn_command *command)
{
    const int own = (int)command->lane;
    const dn_load *open = &scheduler->lanes[own].open;
    for (int other = 0; other < DN_LANE_COUNT; other++) {
        const uint64_t point = dn_reach_point(&command->reach, other);
        if (other == own || point <= scheduler->lanes[other].retired)
            continue;
        if (point > scheduler->lanes[other].submitted)
            DN_TRY(submit(scheduler, other, false));
        /* The commands that are there already should not have to wait for the other lane. */
        if (point > open->after[other])
            DN_TRY(submit(scheduler, own, false));
    }
    return open->commands.count < MOST_PER_SUBMISSION ? DUNNAGE_OK : submit(scheduler, own, false);
}

static bool should_start(dn_scheduler *scheduler, int index)
{
    const dn_lane_state *lane = &scheduler->lanes[index];
    if (index != DN_LANE_COMPUTE)
        return true;
    return lane->open.cost >= EAGER_COST && !dn_lanes_collect(scheduler) &&
           lane->submitted - lane->retired < BUSY_FLIGHTS;
}

void dn_lanes_place(dn_scheduler *scheduler, dn_command *command)
{
    const int own = (int)command->lane;
    dn_load *open = &scheduler->lanes[own].open;
    for (int other = 0; other < DN_LANE_COUNT; other++) {
        const uint64_t point = dn_reach_point(&command->reach, other);
        if (other != own && point > scheduler->lanes[other].retired)
            open->after[other] = DN_MAX(open->after[other], point);
    }

    uint64_t *place = &command->reach.places[own];
    const uint64_t start = (scheduler->lanes[own].submitted + 1) << DN_LEVEL_BITS;
    *place = DN_MAX(*place, start + (command->in_order ? open->top_level : 0));
    command->level = (uint32_t)(*place - start);
    assert(command->level + 1 < 1 << DN_LEVEL_BITS);
    if (takes_a_level(command)) {
        open->top_level = DN_MAX(open->top_level, command->level);
        ++*place;
    }
    open->cost += command->body.cost;
    open->timed |= command->timed;
    dn_list_append(&open->commands, command);
    scheduler->placed++;
    dn_command_release_successors(scheduler, command);

    /* If this fails, the next flush or wait tries again and reports it. */
    if (should_start(scheduler, own))
        (void)submit(scheduler, own, false);
}

static dunnage_status wait_until(dn_scheduler *scheduler, dn_reach reach, uint64_t deadline)
{
    dn_backend *backend = scheduler->backend;
    for (int lane = 0; lane < DN_LANE_COUNT; lane++) {
        if (dn_reach_point(&reach, lane) > scheduler->lanes[lane].submitted)
            DN_TRY(submit(scheduler, lane, deadline == DN_NEVER));
    }
    for (int lane = 0; lane < DN_LANE_COUNT && !scheduler->lost; lane++) {
        const uint64_t point = dn_reach_point(&reach, lane);
        if (point <= scheduler->lanes[lane].retired)
            continue;
        dn_mutex_unlock(&scheduler->mutex);
        const dunnage_status status = backend->calls->wait(backend, (dn_lane)lane, point, deadline);
        dn_mutex_lock(&scheduler->mutex);
        DN_TRY(dn_scheduler_note(scheduler, status));
        retire_through(scheduler, lane, point);
    }
    return dn_scheduler_check(scheduler);
}

static bool has_long_work(const dn_scheduler *scheduler)
{
    uint64_t cost = 0;
    for (int index = 0; index < DN_LANE_COUNT; index++) {
        const dn_lane_state *lane = &scheduler->lanes[index];
        cost += lane->open.cost;
        for (const dn_flight *flight = lane->oldest; flight; flight = flight->next)
            cost += flight->load.cost;
    }
    return cost >= BRIEF_COST;
}

/* A brief wait stays one without a deadline, in which the CPU backend saves waking its thread. */
dunnage_status dn_lanes_wait(dn_scheduler *scheduler, dn_reach reach, uint64_t deadline)
{
    if (deadline != DN_NEVER || !dn_interrupt_is_possible() || !has_long_work(scheduler))
        return wait_until(scheduler, reach, deadline);
    for (;;) {
        dunnage_status status = wait_until(scheduler, reach, dn_deadline_in(INTERRUPT_NANOSECONDS));
        if (status != DUNNAGE_TIMEOUT)
            return status;
        dn_mutex_unlock(&scheduler->mutex);
        status = dn_interrupt_check();
        dn_mutex_lock(&scheduler->mutex);
        DN_TRY(status);
    }
}

dunnage_status dn_lanes_finish(dn_scheduler *scheduler)
{
    dn_reach all;
    for (int index = 0; index < DN_LANE_COUNT; index++) {
        const dn_lane_state *lane = &scheduler->lanes[index];
        all.places[index] = (lane->submitted + (lane->open.commands.count > 0)) << DN_LEVEL_BITS;
    }
    return dn_lanes_wait(scheduler, all, DN_NEVER);
}

void dn_lanes_throttle(dn_scheduler *scheduler)
{
    for (int index = 0; index < DN_LANE_COUNT && !scheduler->open_ended; index++) {
        const dn_lane_state *lane = &scheduler->lanes[index];
        const uint64_t flights = lane->submitted - lane->retired;
        if (flights >= MOST_FLIGHTS || (flights && scheduler->placed > MOST_PLACED)) {
            dn_reach oldest = {0};
            oldest.places[index] = (lane->retired + 1) << DN_LEVEL_BITS;
            (void)dn_lanes_wait(scheduler, oldest, DN_NEVER);
            return;
        }
    }
}

static void destroy_flights(dn_scheduler *scheduler, dn_flight *flight)
{
    while (flight) {
        dn_flight *next = flight->next;
        scheduler->backend->calls->batch_destroy(flight->batch);
        free(flight);
        flight = next;
    }
}

void dn_lanes_destroy(dn_scheduler *scheduler)
{
    for (int lane = 0; lane < DN_LANE_COUNT; lane++) {
        destroy_flights(scheduler, scheduler->lanes[lane].oldest);
        destroy_flights(scheduler, scheduler->lanes[lane].spare);
    }
    free(scheduler->entries.items);
    free(scheduler->level_starts.items);
}

dunnage_status dn_scheduler_flush(dn_scheduler *scheduler)
{
    dn_mutex_lock(&scheduler->mutex);
    dunnage_status status = dn_scheduler_advance(scheduler);
    if (!status)
        status = dn_lanes_flush(scheduler);
    if (!status)
        dn_lanes_throttle(scheduler);
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}
