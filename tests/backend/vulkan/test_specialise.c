#include "support/bytes.h"

#include "backend/vulkan/kernels/kernels.h"
#include "backend/vulkan/spirv/module.h"
#include "backend/vulkan/spirv/specialise.h"
#include "shaders.h"

#include <stdlib.h>

static const uint32_t folding[] =
#include "folding.inc"
    ;

enum { CONSTANTS = 3, RESULTS = 4 * 64 };

/* The caller frees the items. */
static dn_spirv_words cut_for(const uint32_t values[CONSTANTS])
{
    static const VkSpecializationMapEntry entries[CONSTANTS] = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}};
    const VkSpecializationInfo constants = {CONSTANTS, entries, CONSTANTS * sizeof *values, values};
    dn_spirv_words cut = {0};
    assert_ok(dn_spirv_specialise(folding, DN_COUNT_OF(folding), &constants, &cut));
    return cut;
}

static void run(const test_device *on, const uint32_t *words, size_t count,
                const uint32_t values[CONSTANTS], uint32_t results[RESULTS])
{
    const dunnage_specialization constants[] = {{0, values[0]}, {1, values[1]}, {2, values[2]}};
    const dunnage_parameter buffer = {sizeof buffer, DUNNAGE_ACCESS_READ_WRITE,
                                      .passing = DUNNAGE_AS_STORAGE_BUFFER};
    dunnage_kernel *kernel;
    assert_ok(dunnage_kernel_create(
        on->device,
        DUNNAGE_OPTIONS(dunnage_kernel_options, .spirv = words, .spirv_size = count * sizeof *words,
                        .parameter_count = 1, .parameters = &buffer,
                        .specialization_count = CONSTANTS, .specializations = constants),
        &kernel));
    dunnage_tensor *x = vector_from(on->queue, RESULTS, 0);
    assert_ok(dunnage_kernel_launch(
        on->queue, kernel, DUNNAGE_LIST(1),
        DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 1, .tensors = &x)));
    assert_ok(dunnage_tensor_read(on->queue, x, results, RESULTS * sizeof *results));
    dunnage_kernel_release(kernel);
    RELEASE(x);
}

static void a_cut_shader_gives_what_the_whole_one_does(void **state)
{
    const test_device *on = *state;
    if (table_of(on).kind == DUNNAGE_DEVICE_CPU)
        skip();
    static const uint32_t cases[][CONSTANTS] = {{0, 0, 0}, {1, 0, 1}, {0, 9, 1},          {3, 1, 0},
                                                {5, 5, 1}, {2, 7, 0}, {0xfffffff7, 35, 1}};
    for (size_t i = 0; i < DN_COUNT_OF(cases); i++) {
        uint32_t expected[RESULTS], found[RESULTS];
        const dn_spirv_words cut = cut_for(cases[i]);
        run(on, folding, DN_COUNT_OF(folding), cases[i], expected);
        run(on, cut.items, cut.count, cases[i], found);
        assert_memory_equal(found, expected, sizeof expected);
        free(cut.items);
    }
}

static int count_opcode(uint32_t a, uint32_t opcode)
{
    const dn_spirv_words cut = cut_for((uint32_t[CONSTANTS]){a});
    int count = 0;
    DN_SPIRV_EACH (instruction, cut.items + DN_SPIRV_HEADER_WORDS, cut.items + cut.count)
        count += dn_spirv_opcode(instruction) == opcode;
    free(cut.items);
    return count;
}

static void constants_reach_through_calls_and_structs(void **state)
{
    (void)state;
    assert_int_equal(count_opcode(5, SpvOpAtomicXor), 1);
    assert_int_equal(count_opcode(4, SpvOpAtomicXor), 0);
    assert_int_equal(count_opcode(4, SpvOpUDiv), 0);
}

/* One that is not would still run, and only take far longer to compile. */
static void every_shader_of_the_library_is_understood(void **state)
{
    (void)state;
    const dn_vk_shader *const shaders[] = {DN_SHADERS};
    for (size_t i = 0; i < DN_COUNT_OF(shaders); i++) {
        dn_spirv_words cut = {0};
        assert_ok(
            dn_within(shaders[i]->name,
                      dn_spirv_specialise(shaders[i]->code, shaders[i]->size / sizeof(uint32_t),
                                          &(VkSpecializationInfo){0}, &cut)));
        free(cut.items);
    }
}

static void assert_none_declares(bool (*is_bad)(const dn_spirv_id *ids, const uint32_t *words))
{
    const dn_vk_shader *const shaders[] = {DN_SHADERS};
    for (size_t i = 0; i < DN_COUNT_OF(shaders); i++) {
        dn_spirv_module module;
        assert_ok(
            dn_spirv_module_read(shaders[i]->code, shaders[i]->size / sizeof(uint32_t), &module));
        DN_SPIRV_EACH (declaration, module.declarations, module.functions) {
            if (is_bad(module.ids, declaration))
                fail_msg("%s has one", shaders[i]->name);
        }
        free(module.ids);
    }
}

static bool has_a_buffers_layout(const dn_spirv_id *ids, const uint32_t *type)
{
    return dn_spirv_opcode(type) == SpvOpTypePointer &&
           (type[2] == SpvStorageClassWorkgroup || type[2] == SpvStorageClassPrivate) &&
           ids[type[3]].decorated;
}

/* Older glslang gives a variable the type of a buffer's array of the same length, stride and all.
 * Only newer validation layers refuse that. */
static void no_variable_has_a_buffers_layout(void **state)
{
    (void)state;
    assert_none_declares(has_a_buffers_layout);
}

static bool chooses_between_vectors(const dn_spirv_id *ids, const uint32_t *constant)
{
    return dn_spirv_opcode(constant) == SpvOpSpecConstantOp && constant[3] == SpvOpSelect &&
           ids[constant[4]].cells != ids[constant[2]].cells;
}

/* lavapipe folds `constant ? vector : vector` as if the condition were false in all but the first
 * lane. The specialiser leaves such a declaration to the driver. */
static void no_constant_chooses_between_vectors(void **state)
{
    (void)state;
    assert_none_declares(chooses_between_vectors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_shader_gives_what_the_whole_one_does),
        cmocka_unit_test(constants_reach_through_calls_and_structs),
        cmocka_unit_test(every_shader_of_the_library_is_understood),
        cmocka_unit_test(no_variable_has_a_buffers_layout),
        cmocka_unit_test(no_constant_chooses_between_vectors),
    };
    return RUN_ON_DEVICES(tests);
}
