/* A user's push constants, against the parameters and the launch that must fill them. */
#include "support/bytes.h"

#include "backend/vulkan/spirv/interface.h"
#include "base/hash.h"
#include "base/integer.h"

#include <dunnage/vulkan.h>

#include <string.h>

static const uint32_t addresses_code[] =
#include "addresses.inc"
    ;
static const uint32_t table_code[] =
#include "table.inc"
    ;

static const dunnage_kernel_options plain = {.entry = "main"};

static void only_what_no_flag_guards_is_needed(void **state)
{
    (void)state;
    dn_spirv_interface interface;
    assert_ok(dn_spirv_read(addresses_code, DN_COUNT_OF(addresses_code), &plain, &interface));
    assert_int_equal(interface.push.followed, 1 << 1 | 1 << 2 | 1 << 3 | 1 << 5);
    assert_int_equal(interface.push.views, 0);
    assert_int_equal(interface.push.end, 96);
    assert_ok(dn_spirv_read(table_code, DN_COUNT_OF(table_code), &plain, &interface));
    assert_int_equal(interface.push.followed, 0);
    assert_int_equal(interface.push.end, 160);
}

static void damaged_code_is_read_or_refused(void **state)
{
    (void)state;
    enum { COUNT = DN_COUNT_OF(addresses_code), ROUNDS = 5000 };
    uint64_t random = 1;
    int read = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t code[COUNT];
        memcpy(code, addresses_code, sizeof code);
        for (int i = 0; i < 4; i++) {
            uint32_t *word = &code[dn_random_next(&random) % COUNT];
            *word = (*word & 0xffff0000) | (uint32_t)(dn_random_next(&random) % 300);
        }
        dn_spirv_interface interface;
        read += !dn_spirv_read(code, COUNT, &plain, &interface);
    }
    assert_in_range(read, ROUNDS / 2, ROUNDS - 1);
}

static uint64_t address_of(const dunnage_tensor *tensor)
{
    dunnage_vulkan_location location = {.struct_size = sizeof location};
    assert_ok(dunnage_vulkan_locate(tensor, &location));
    return location.address;
}

static void the_constants_must_give_what_no_parameter_does(void **state)
{
    const test_device *on = *state;
    if (table_of(on).kind == DUNNAGE_DEVICE_CPU)
        skip();
    const dunnage_parameter result = {sizeof result, DUNNAGE_ACCESS_READ_WRITE, DUNNAGE_AS_ADDRESS,
                                      .offset = 8};
    dunnage_kernel *kernel;
    assert_ok(dunnage_kernel_create(on->device,
                                    DUNNAGE_OPTIONS(dunnage_kernel_options, .spirv = addresses_code,
                                                    .spirv_size = sizeof addresses_code,
                                                    .parameter_count = 1, .parameters = &result),
                                    &kernel));
    dunnage_tensor *x = vector_from(on->queue, 2, 1), *y = vector_from(on->queue, 2, 100);
    struct {
        uint32_t count, flags;
        uint64_t result, passed, raw, pair[2];
    } constants = {.count = 2, .passed = address_of(x), .pair[1] = address_of(x)};
    dunnage_launch_options options = {sizeof options, .tensor_count = 1, .tensors = &y,
                                      .constants = &constants, .constants_size = sizeof constants};
    assert_fails(dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(2), &options),
                 DUNNAGE_INVALID_ARGUMENT, "the address at offset 24");
    constants.raw = address_of(x);
    options.constants_size -= 4;
    assert_fails(dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(2), &options),
                 DUNNAGE_INVALID_ARGUMENT, "the address at offset 40");
    options.constants_size += 4;
    assert_ok(dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(2), &options));
    assert_vector(on->queue, y, 105, 108);
    RELEASE(x, y);
    dunnage_kernel_release(kernel);
}

static void reading_past_the_devices_limit_is_refused(void **state)
{
    dunnage_device_profile profile = table_of(*state);
    if (profile.kind == DUNNAGE_DEVICE_CPU)
        skip();
    profile.push_constant_bytes = 128;
    test_device on = reopen_test_device(*state, (dunnage_device_options){.profile = &profile});
    const dunnage_parameter x = {sizeof x, DUNNAGE_ACCESS_READ_WRITE,
                                 .passing = DUNNAGE_AS_STORAGE_BUFFER};
    dunnage_kernel *kernel;
    assert_fails(dunnage_kernel_create(on.device,
                                       DUNNAGE_OPTIONS(dunnage_kernel_options, .spirv = table_code,
                                                       .spirv_size = sizeof table_code,
                                                       .parameter_count = 1, .parameters = &x),
                                       &kernel),
                 DUNNAGE_UNSUPPORTED, "reads 160 bytes of push constants; the device has 128");
    close_test_device(&on);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_no_flag_guards_is_needed),
        cmocka_unit_test(damaged_code_is_read_or_refused),
        cmocka_unit_test(the_constants_must_give_what_no_parameter_does),
        cmocka_unit_test(reading_past_the_devices_limit_is_refused),
    };
    return RUN_ON_DEVICES(tests);
}
