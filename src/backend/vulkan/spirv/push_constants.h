/* What a user's shader does with its push constants. */
#ifndef DN_BACKEND_VULKAN_SPIRV_PUSH_CONSTANTS_H
#define DN_BACKEND_VULKAN_SPIRV_PUSH_CONSTANTS_H

#include "backend/vulkan/spirv/instruction.h"

/* In a set of addresses, bit i stands for the one at offset 8 × i. */
enum { DN_SPIRV_ADDRESS_BYTES = 8, DN_SPIRV_MOST_ADDRESSES = 32 };

typedef struct dn_spirv_push_use {
    uint64_t end;      /* Of the bytes that it reads. */
    uint32_t followed; /* The addresses that it reads or writes through, whatever its flags say. */
    uint32_t views;    /* Those of them that are a DunnageView. */
} dn_spirv_push_use;

/* For a module whose instructions fit its length and whose bound is sane; no more is assumed.
 * `entry` is a function's id. What cannot be told is left out. */
dunnage_status dn_spirv_find_push_use(const uint32_t *words, size_t count, uint32_t entry,
                                      dn_spirv_push_use *use);

#endif
