/* A function as it runs for one set of constant arguments: the passes of specialising fill this in.
 */
#ifndef DN_BACKEND_VULKAN_SPIRV_INSTANCE_H
#define DN_BACKEND_VULKAN_SPIRV_INSTANCE_H

#include "backend/vulkan/spirv/fold.h"
#include "backend/vulkan/spirv/module.h"
#include "backend/vulkan/spirv/specialise.h"

typedef struct dn_spirv_instance dn_spirv_instance;

typedef struct dn_spirv_local {
    dn_spirv_instance *callee; /* Of a call. */
    bool reached;              /* Of a block. */
    bool live;
    uint32_t name; /* Its id in the new module, or its constant's. */
} dn_spirv_local;

typedef struct dn_spirv_analysis {
    dn_spirv_module module;
    dn_spirv_cell *cells;          /* Of the module's own values. */
    dn_spirv_instance **instances; /* A list at each function's id. */
    dn_spirv_instance *entry;
    struct dn_spirv_slab *slabs;
} dn_spirv_analysis;

/* Zeroed memory that lasts as long as the analysis, or NULL. */
void *dn_spirv_allocate(dn_spirv_analysis *analysis, size_t size);

struct dn_spirv_instance {
    dn_spirv_analysis *analysis;
    const dn_spirv_id *function;
    dn_spirv_instance *next, *next_written;
    dn_spirv_cell *arguments, *cells;
    bool changed; /* In this round of a pass that runs until nothing does. */
    bool marked, has_effects;
    uint32_t name;
    dn_spirv_local locals[];
};

static inline const dn_spirv_id *dn_spirv_facts(const dn_spirv_instance *self, uint32_t id)
{
    return &self->analysis->module.ids[id];
}

static inline dn_spirv_local *dn_spirv_local_of(dn_spirv_instance *self, uint32_t id)
{
    return &self->locals[dn_spirv_facts(self, id)->local];
}

static inline dn_spirv_cell *dn_spirv_cells(const dn_spirv_instance *self, uint32_t id)
{
    const dn_spirv_id *facts = dn_spirv_facts(self, id);
    return (facts->local ? self->cells : self->analysis->cells) + facts->first_cell;
}

/* propagate.c: finds the instances that the entry point needs, their constants, and the blocks that
 * they reach. */
dunnage_status dn_spirv_propagate(dn_spirv_analysis *analysis,
                                  const VkSpecializationInfo *constants);

/* Where a block's last instruction always goes, or 0. */
uint32_t dn_spirv_sole_target(const dn_spirv_instance *self, const uint32_t *end);
bool dn_spirv_flows(dn_spirv_instance *self, uint32_t from, uint32_t to);

/* prune.c: marks what is live, in the instance and in those that it calls. */
void dn_spirv_mark(dn_spirv_instance *self);

/* What is left of an instruction of the reached block `block`, still with the old ids: itself, one
 * that is put in `room`, or NULL. */
const uint32_t *dn_spirv_residue(dn_spirv_instance *self, uint32_t block,
                                 const uint32_t *instruction,
                                 uint32_t room[DN_SPIRV_LONGEST_INSTRUCTION]);

/* write.c */
dunnage_status dn_spirv_write(const dn_spirv_analysis *analysis, dn_spirv_words *result);

#endif
