/* A SPIR-V module, indexed for specialising.
 *
 * What is known of a value is kept in cells, one for each scalar in it. A whole array takes one
 * cell, which is never constant. */
#ifndef DN_BACKEND_VULKAN_SPIRV_MODULE_H
#define DN_BACKEND_VULKAN_SPIRV_MODULE_H

#include "backend/vulkan/spirv/instruction.h"
#include "base/status.h"

enum { DN_SPIRV_LONGEST_INSTRUCTION = 256 };

typedef struct dn_spirv_id {
    const uint32_t *definition;
    uint32_t type;
    uint32_t local; /* Its number in its function, from 1; 0 outside functions. */
    /* Among its function's cells, or else the module's. A type has only the count, a function has
     * its result's, and a pointer into a local variable has those that it points to. */
    uint32_t first_cell, cells;
    uint32_t variable; /* The local variable or parameter that it points into. */
    bool blurred;      /* It points somewhere within its cells. */
    bool decorated;

    const uint32_t *end; /* A block's or a function's last instruction. */
    uint32_t loop;       /* The header of the loop that a block continues. */
    /* Of a function, whose cells begin with its result's and then its parameters'. */
    uint32_t local_count, cell_count, parameter_cells;
} dn_spirv_id;

typedef struct dn_spirv_module {
    const uint32_t *words;
    const uint32_t *decorations, *declarations, *functions; /* Where each section begins. */
    uint32_t entry;
    uint32_t cell_count;
    dn_spirv_id *ids;
} dn_spirv_module;

/* The caller frees `ids`, also on failure. */
dunnage_status dn_spirv_module_read(const uint32_t *words, size_t count, dn_spirv_module *module);

/* These three are for the instructions of functions. The result is 0 if there is none. */
uint32_t dn_spirv_result(const uint32_t *instruction);
bool dn_spirv_is_id(const uint32_t *instruction, uint32_t word);
/* Whether it matters only through its result. */
bool dn_spirv_is_pure(const uint32_t *instruction);

/* Moves `*type` to its member, and `*cell` along with it. False if that has no cells of its own. */
bool dn_spirv_enter(const dn_spirv_module *module, uint32_t member, uint32_t *type, uint32_t *cell);

#endif
