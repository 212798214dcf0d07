/* Orders in which to place items. No single one is good on every problem. */
#ifndef DN_PLAN_ORDER_H
#define DN_PLAN_ORDER_H

#include "plan/problem.h"

typedef enum dn_plan_key {
    DN_BY_NOTHING,
    DN_BY_SIZE,     /* Largest first. */
    DN_BY_LENGTH,   /* Longest-lived first. */
    DN_BY_AREA,     /* Largest size times length first. */
    DN_BY_PRESSURE, /* Those that live through the highest load first. */
    DN_BY_START,    /* Earliest first. */
    DN_BY_END,      /* Latest first. */
} dn_plan_key;

/* The most important key comes first. */
typedef struct dn_plan_order {
    dn_plan_key keys[3];
} dn_plan_order;

/* Lists all the items' indices in that order. */
dunnage_status dn_plan_sort(const dn_plan_problem *problem, dn_plan_order order, uint32_t *indices);

/* Skews an order of a very long problem into a wave that moves through time, so that the work stays
 * in the processor's cache. Items that are near each other mostly keep their order. */
dunnage_status dn_plan_skew(const dn_plan_problem *problem, uint32_t *indices);

#endif
