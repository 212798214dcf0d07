#include "support/bytes.h"

#include "base/hash.h"

#include <stdlib.h>

uint8_t *noise(int64_t size, uint64_t seed)
{
    uint64_t *words = malloc((size_t)size + sizeof *words);
    assert_non_null(words);
    for (int64_t i = 0; i <= size / 8; i++)
        words[i] = dn_random_next(&seed);
    return (uint8_t *)words;
}

dunnage_status create_bytes(const test_device *on, int64_t size, dunnage_tensor_options options,
                            dunnage_tensor **tensor)
{
    options.struct_size = sizeof options;
    return dunnage_tensor_create(on->device, DUNNAGE_UINT8, 1, &size, &options, tensor);
}

dunnage_tensor *new_bytes(const test_device *on, int64_t size, dunnage_memory_kind kind)
{
    dunnage_tensor *tensor = NULL;
    assert_ok(create_bytes(on, size, (dunnage_tensor_options){.memory = kind}, &tensor));
    return tensor;
}

dunnage_tensor *slice_of(const dunnage_tensor *tensor, int64_t start, int64_t end, int64_t step)
{
    dunnage_tensor *view = NULL;
    assert_ok(dunnage_tensor_slice(tensor, 0, start, end, step, &view));
    return view;
}

void write_bytes(const test_device *on, dunnage_tensor *tensor, const void *data)
{
    assert_ok(dunnage_tensor_write(on->queue, tensor, data, dunnage_tensor_byte_count(tensor)));
}

static void assert_reads(const test_device *on, const dunnage_tensor *tensor, const void *expected)
{
    const size_t size = dunnage_tensor_byte_count(tensor);
    uint8_t *bytes = noise((int64_t)size, 99);
    assert_ok(dunnage_tensor_read(on->queue, tensor, bytes, size));
    if (memcmp(bytes, expected, size) != 0)
        assert_memory_equal(bytes, expected, size);
    free(bytes);
}

void assert_holds(const test_device *on, const dunnage_tensor *tensor, const void *expected)
{
    dunnage_tensor *copy = NULL;
    const int rank = dunnage_tensor_rank(tensor);
    const dunnage_dtype dtype = dunnage_tensor_dtype(tensor);
    assert_ok(
        dunnage_tensor_create(on->device, dtype, rank, dunnage_tensor_shape(tensor), NULL, &copy));
    /* The copy engine needs no shader compiled. */
    if (dunnage_tensor_is_contiguous(tensor))
        assert_ok(dunnage_queue_transfer(on->queue, tensor, copy));
    else
        assert_ok(dunnage_op_copy(on->queue, tensor, &copy));
    assert_reads(on, copy, expected);
    assert_reads(on, tensor, expected);
    dunnage_tensor_release(copy);
}

void assert_filled(const test_device *on, const dunnage_tensor *tensor, uint8_t byte)
{
    const size_t size = dunnage_tensor_byte_count(tensor);
    uint8_t *expected = memset(noise((int64_t)size, 0), byte, size);
    assert_holds(on, tensor, expected);
    free(expected);
}

dunnage_device_profile table_of(const test_device *on)
{
    dunnage_device_profile table = {.struct_size = sizeof table};
    assert_ok(dunnage_device_get_profile(on->device, &table));
    return table;
}
