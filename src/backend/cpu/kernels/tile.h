/* A tile: the rows and columns of a job that a kernel handles at one time. */
#ifndef DN_BACKEND_CPU_TILE_H
#define DN_BACKEND_CPU_TILE_H

#include "layout/job.h"

/* Where a tile lies in one operand's storage, in elements. `offset` includes the view's. */
typedef struct dn_tile_strides {
    int64_t offset, row_stride, column_stride;
} dn_tile_strides;

typedef struct dn_tile {
    int64_t rows, columns;
    dn_tile_strides operands[DN_MAX_OPERANDS];
} dn_tile;

#endif
