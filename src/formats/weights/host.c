/* Parts that stay on the host: graphs' constants, and the command's inputs. */
#include "base/sized.h"
#include "formats/npy.h"
#include "formats/weights/source.h"

#include <dunnage/move.h>
#include <dunnage/tensor.h>
#include <dunnage/view.h>

#include <stdlib.h>

static dunnage_status locate_whole(const dunnage_weights *weights, const char *name, dn_part *whole)
{
    return dn_part_locate(weights, &(dunnage_weights_part){.name = name}, whole);
}

/* Once, and for as long as the weights live, because a workspace knows a constant by its address.
 */
static dunnage_status decode(dunnage_weights *weights, size_t index)
{
    dn_part whole;
    DN_TRY(locate_whole(weights, dn_catalog_name(weights, index), &whole));
    void *made = malloc(dn_part_size(&whole)), *none = NULL;
    const dunnage_status status = made ? dn_part_read(weights, &whole, made) : DN_FAIL_MEMORY();
    if (status ||
        !atomic_compare_exchange_strong(&weights->tensors.items[index].decoded, &none, made))
        free(made);
    return status;
}

/* The first byte of the whole tensor that the part is of. */
static dunnage_status find_elements(dunnage_weights *weights, const dn_part *part,
                                    const uint8_t **elements)
{
    const dn_stored_tensor *tensor = part->tensor;
    if (tensor->member.deflated || tensor->big_endian) {
        if (!tensor->decoded)
            DN_TRY(decode(weights, part->index));
        *elements = tensor->decoded;
        return DUNNAGE_OK;
    }
    const dn_bytes holder =
        tensor->member.size ? tensor->member.stored : dn_catalog_content(weights, tensor->file);
    *elements = (const uint8_t *)holder.data + tensor->offset;
    return dn_part_read(weights, part, NULL);
}

/* A constant of all that the slice spans, of which compiling keeps only the slice. */
static dunnage_status add_strided(dunnage_graph *graph, const dn_view *view, const void *first,
                                  dunnage_tensor **tensor)
{
    const int64_t count = dn_view_span(view).last + 1 - view->offset;
    dunnage_tensor *span = NULL, *slice = NULL;
    dunnage_status status =
        dunnage_graph_add_lasting_constant(graph, view->dtype, 1, &count, first, &span);
    if (!status)
        status = dunnage_tensor_restride(span, view->rank, view->shape, view->strides, 0, &slice);
    if (!status)
        status = dunnage_op_copy(dunnage_graph_queue(graph), slice, tensor);
    dunnage_tensor_release(slice);
    dunnage_tensor_release(span);
    return status;
}

static void release_weights(void *weights)
{
    dunnage_weights_release(weights);
}

static dunnage_status add_stored(dunnage_weights *weights, dunnage_graph *graph,
                                 const dn_part *part, dunnage_tensor **stored)
{
    const dn_view *view = &part->view;
    if (dn_view_count(view) == 0)
        return dunnage_graph_add_constant(graph, view->dtype, view->rank, view->shape, "", stored);
    const uint8_t *first;
    DN_TRY(find_elements(weights, part, &first));
    first += dn_dtype_bytes(view->dtype, view->offset);
    DN_TRY(dunnage_graph_keep(graph, release_weights, weights));
    dunnage_weights_retain(weights);
    if (!dn_view_is_contiguous(view))
        return add_strided(graph, view, first, stored);
    return dunnage_graph_add_lasting_constant(graph, view->dtype, view->rank, view->shape, first,
                                              stored);
}

static dunnage_status add_constant(dunnage_weights *weights, dunnage_graph *graph,
                                   const dunnage_weights_part *given, dunnage_tensor **tensor)
{
    DN_REQUIRE(graph && tensor, "%s is NULL", graph ? "tensor" : "graph");
    dunnage_weights_part asked;
    dn_part part;
    dunnage_tensor *stored = NULL;
    DN_TRY(DN_SIZED_READ(given, &asked));
    DN_TRY(dn_part_locate(weights, &asked, &part));
    DN_TRY(add_stored(weights, graph, &part, &stored));
    const dunnage_status status = dn_part_present(&part, stored, tensor);
    dunnage_tensor_release(stored);
    return status;
}

dunnage_status dunnage_weights_add_constant_part(dunnage_weights *weights, dunnage_graph *graph,
                                                 const dunnage_weights_part *part,
                                                 dunnage_tensor **tensor)
{
    return dn_within("weights_add_constant", add_constant(weights, graph, part, tensor));
}

dunnage_status dunnage_weights_add_constant(dunnage_weights *weights, dunnage_graph *graph,
                                            const char *name, dunnage_tensor **tensor)
{
    return dunnage_weights_add_constant_part(
        weights, graph, DUNNAGE_OPTIONS(dunnage_weights_part, .name = name), tensor);
}

dunnage_status dn_weights_read_array(const dunnage_weights *weights, const char *name,
                                     dn_ndarray *array)
{
    dn_part whole;
    DN_TRY(locate_whole(weights, name, &whole));
    const dn_stored_tensor *tensor = whole.tensor;
    if (!tensor->type.dtype)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "tensor '%.200s' is packed as %s; expected plain numbers", name,
                       tensor->type.name);

    dn_ndarray stored;
    DN_TRY(dn_ndarray_create(tensor->type.dtype, tensor->rank, tensor->shape, &stored));
    dunnage_status status = dn_part_read(weights, &whole, stored.owned);
    dn_ndarray result = stored;
    if (!status && tensor->fortran_order)
        status = dn_npy_rearrange(&(dn_npy_header){.fortran_order = true}, &result);
    if (status || tensor->fortran_order)
        dn_ndarray_free(&stored);
    if (!status)
        *array = result;
    return status;
}
