/* A command's body: its prepared code, and the one record of what it touches. */
#ifndef DN_RUNTIME_BODY_H
#define DN_RUNTIME_BODY_H

#include "hazard/hazards.h"
#include "runtime/queue/queue.h"
#include "runtime/sharing/mirror.h"

/* What it takes to put a task's dn_fault into words. */
typedef struct dn_index_check {
    int64_t extents[DN_MAX_RANK];
    bool is_signed;
} dn_index_check;

dn_index_check dn_index_check_of(const dn_job *job);

/* "index 7 is out of range for an axis of extent 4": dn_fault_text(check, fault).text */
typedef struct dn_fault_string {
    char text[96];
} dn_fault_string;

dn_fault_string dn_fault_text(const dn_index_check *check, const dn_fault *fault);

typedef struct dn_mirrored {
    dn_mirror *mirror;
    dn_view view;
    dunnage_access_mode mode;
} dn_mirrored;

/* Zero-initialised, it is empty. */
typedef struct dn_body {
    dn_code code;
    dn_accesses accesses;              /* By device address. */
    DN_ARRAY(dn_index_check) checks;   /* One for each dn_fault that the code may raise. */
    DN_ARRAY(dn_resource *) resources; /* Retained. */
    DN_ARRAY(dn_mirrored) mirrored;
    uint64_t cost, kernels, barriers;
    bool compile_later; /* Its owner sets this, and then has the backend compile the code. */
} dn_body;

/* Empties it, but keeps modest arrays for its next use. */
void dn_body_clear(dn_body *body);
void dn_body_destroy(dn_body *body);

dunnage_status dn_body_keep(dn_body *body, dn_resource *resource);

/* Notes an access, of a view or of plain bytes. */
dunnage_status dn_body_declare(dn_body *body, const dn_storage *storage, const dn_view *view,
                               dunnage_access_mode mode);
dunnage_status dn_body_declare_bytes(dn_body *body, const dn_storage *storage, dn_range range,
                                     dunnage_access_mode mode);

/* Has the mirrors bring what the body needs. Under the device's `mirror_mutex`. */
dunnage_status dn_body_tell_mirrors(const dn_body *body, dunnage_queue *queue);

/* The head of each kind of call's own struct. */
struct dn_call {
    dn_refcount references;
    const char *label;
    bool on_host; /* It runs the caller's C code, which may do more than it declares. */
    /* Adds the code, and whatever it touches or needs besides the uses. */
    dunnage_status (*prepare)(const dn_call *call, size_t count, const dn_use *uses, dn_body *body);
    void (*destroy)(dn_call *call);
};

/* What one command does: `count` tasks, or a call with `count` uses. */
typedef struct dn_action {
    size_t count;
    const dn_task *tasks;
    dn_call *call;
    const dn_use *uses;
    bool repeated; /* It comes again and again, and so gets the pipelines that a recording would. */
} dn_action;

/* Whether it is tasks with nothing to write. */
bool dn_action_is_empty(const dn_action *action);
size_t dn_action_fault_count(const dn_action *action);

/* For traces, of an action that is not empty. */
const char *dn_action_name(const dn_action *action);

/* Fills an empty body. The action's faults lie side by side from the address `faults`. */
dunnage_status dn_body_prepare(dn_body *body, dn_backend *backend, const dn_action *action,
                               uint64_t faults);

typedef struct dn_script_step {
    char *label; /* Or NULL. */
    dn_body body;
} dn_script_step;

/* The part of a recording that a queued replay needs. It holds no storage, and so not the device.
 */
typedef struct dn_script {
    dn_resource resource;
    DN_ARRAY(dn_script_step) steps;
    size_t fault_count;             /* Of all steps, whose faults lie in the steps' order. */
    DN_ARRAY(dn_range) overwritten; /* The bytes that it writes before it reads them. */
    dn_batch *batch;
} dn_script;

#endif
