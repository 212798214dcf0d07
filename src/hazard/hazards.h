/* From the bytes that commands read and write to what must wait for what. Plain data in and out. */
#ifndef DN_HAZARD_HAZARDS_H
#define DN_HAZARD_HAZARDS_H

#include "hazard/intervals.h"

typedef struct dn_access {
    dn_range range; /* An empty one conflicts with nothing. */
    bool write;
    uint64_t replaced; /* How many of these bytes a write surely replaces. Hazards ignore it. */
} dn_access;

typedef DN_ARRAY(dn_access) dn_accesses;

/* Sorts the accesses, and joins the writes that touch and the reads that lie within `read_gap`
 * bytes of each other. */
void dn_accesses_merge(dn_accesses *accesses, uint64_t read_gap);

/* Of merged accesses, drops the reads that lie within a write, and so add no conflict to its. */
void dn_accesses_drop_written_reads(dn_accesses *accesses);

typedef enum dn_hazard {
    DN_READ_AFTER_WRITE,
    DN_WRITE_AFTER_READ,
    DN_WRITE_AFTER_WRITE,
} dn_hazard;

typedef struct dn_conflict {
    uint64_t owner; /* Of the earlier access. */
    dn_hazard hazard;
    dn_range range; /* The bytes in common. */
} dn_conflict;

/* For each byte, its last writer and its readers since. Zero-initialised, it knows of none. */
typedef struct dn_hazards {
    dn_intervals writes, reads;
    DN_ARRAY(dn_conflict) conflicts; /* What the last search found. An owner may come up often. */
} dn_hazards;

void dn_hazards_destroy(dn_hazards *hazards);
void dn_hazards_clear(dn_hazards *hazards);

/* Finds what a command with these accesses must follow. Older conflicts follow from those. */
dunnage_status dn_hazards_find(dn_hazards *hazards, size_t count, const dn_access *accesses);

/* Remembers the accesses of the last search, which made the room for them. */
void dn_hazards_record(dn_hazards *hazards, uint64_t owner, size_t count,
                       const dn_access *accesses);

/* Forgets the owners that nothing need wait for any more. */
void dn_hazards_prune(dn_hazards *hazards, bool (*is_live)(void *context, uint64_t owner),
                      void *context);

/* For a fixed list of commands, given one by one: the earliest level at which this one can run.
 * With a barrier between levels, the highest level is the fewest barriers that order the list. */
dunnage_status dn_hazards_level(dn_hazards *hazards, size_t count, const dn_access *accesses,
                                uint64_t *level);

#endif
