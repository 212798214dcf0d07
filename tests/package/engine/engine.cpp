// A small engine: a Vulkan application that streams frames through one planned graph, which holds
// the library's ops, an ONNX model and a shader of its own. It prints each frame's class, and then
// the votes that the shader counted in the application's buffer.
#include <dunnage/dunnage.h>
#include <dunnage/vulkan.h>

#include <cstdio>
#include <stdexcept>
#include <vector>

namespace
{

constexpr int64_t side = 16, classes = 3, frames = 12;
constexpr uint32_t vote_code[] =
#include "vote.inc"
    ;

void check(dunnage_status status)
{
    if (status)
        throw std::runtime_error(dunnage_error_message());
}

void check(VkResult result)
{
    if (result < 0)
        throw std::runtime_error("Vulkan failed");
}

template <typename T> T sized()
{
    T value{};
    value.struct_size = sizeof value;
    return value;
}

template <typename T> T typed(VkStructureType type, void *next = nullptr)
{
    T value{};
    value.sType = type;
    value.pNext = next;
    return value;
}

template <typename T, void (*release)(T *)> struct Handle {
    T *handle = nullptr;
    Handle() = default;
    Handle(const Handle &) = delete;
    ~Handle()
    {
        release(handle);
    }
    operator T *() const
    {
        return handle;
    }
    T **operator&()
    {
        return &handle;
    }
};
#define HANDLE(noun) Handle<dunnage_##noun, dunnage_##noun##_release>

// The application's side: its device, a buffer of votes and a semaphore.
struct Application {
    dunnage_vulkan_handles vk = sized<dunnage_vulkan_handles>();
    VkBuffer buffer{};
    VkDeviceMemory memory{};
    VkSemaphore timeline{};
    uint32_t *votes = nullptr;

    void create_and_adopt(dunnage_device **device)
    {
        auto about = typed<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
        about.apiVersion = VK_API_VERSION_1_2;
        auto instance = typed<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
        instance.pApplicationInfo = &about;
        check(vkCreateInstance(&instance, nullptr, &vk.instance));
        uint32_t one = 1;
        check(vkEnumeratePhysicalDevices(vk.instance, &one, &vk.physical_device));

        auto vulkan12 = typed<VkPhysicalDeviceVulkan12Features>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
        auto vulkan11 = typed<VkPhysicalDeviceVulkan11Features>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &vulkan12);
        dunnage_vulkan_require_features(&vulkan11, &vulkan12);
        const float priority = 1;
        auto queue = typed<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
        queue.queueCount = 1;
        queue.pQueuePriorities = &priority;
        auto created = typed<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &vulkan11);
        created.queueCreateInfoCount = 1;
        created.pQueueCreateInfos = &queue;
        check(vkCreateDevice(vk.physical_device, &created, nullptr, &vk.device));
        vkGetDeviceQueue(vk.device, 0, 0, &vk.queue);
        check(dunnage_vulkan_adopt(&vk, &created, nullptr, device));
    }

    void create_votes()
    {
        auto info = typed<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
        info.size = classes * sizeof *votes;
        info.usage = DUNNAGE_VULKAN_BUFFER_USAGE;
        check(vkCreateBuffer(vk.device, &info, nullptr, &buffer));
        VkMemoryRequirements needs;
        VkPhysicalDeviceMemoryProperties table;
        vkGetBufferMemoryRequirements(vk.device, buffer, &needs);
        vkGetPhysicalDeviceMemoryProperties(vk.physical_device, &table);
        auto flags = typed<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
        flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
        VkMemoryAllocateInfo wanted{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, 0};
        uint32_t &type = wanted.memoryTypeIndex;
        while (!(needs.memoryTypeBits >> type & 1) ||
               !(table.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
            type++;
        check(vkAllocateMemory(vk.device, &wanted, nullptr, &memory));
        check(vkBindBufferMemory(vk.device, buffer, memory, 0));
        check(vkMapMemory(vk.device, memory, 0, info.size, 0, reinterpret_cast<void **>(&votes)));

        auto kind = typed<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
        kind.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
        const VkSemaphoreCreateInfo semaphore{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &kind, 0};
        check(vkCreateSemaphore(vk.device, &semaphore, nullptr, &timeline));
    }

    void wait_for(uint64_t value) const
    {
        const VkSemaphoreWaitInfo done{
            VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &timeline, &value};
        check(vkWaitSemaphores(vk.device, &done, UINT64_MAX));
    }

    ~Application()
    {
        if (vk.device) {
            vkDestroySemaphore(vk.device, timeline, nullptr);
            vkDestroyBuffer(vk.device, buffer, nullptr);
            vkFreeMemory(vk.device, memory, nullptr);
            vkDestroyDevice(vk.device, nullptr);
        }
        vkDestroyInstance(vk.instance, nullptr);
    }
};

void create_kernel(dunnage_device *device, dunnage_kernel **kernel)
{
    std::vector<dunnage_parameter> parameters(3, sized<dunnage_parameter>());
    parameters[0].mode = DUNNAGE_ACCESS_READ;
    parameters[1].mode = DUNNAGE_ACCESS_DISCARD;
    parameters[2].mode = DUNNAGE_ACCESS_READ_WRITE;
    parameters[1].passing = parameters[2].passing = DUNNAGE_AS_STORAGE_BUFFER;
    parameters[2].binding = 1;
    auto options = sized<dunnage_kernel_options>();
    options.name = "vote";
    options.spirv = vote_code;
    options.spirv_size = sizeof vote_code;
    options.parameter_count = parameters.size();
    options.parameters = parameters.data();
    check(dunnage_kernel_create(device, &options, kernel));
}

void compile(dunnage_device *device, const char *path, dunnage_tensor *votes,
             dunnage_program **program)
{
    HANDLE(graph) graph;
    auto options = sized<dunnage_graph_options>();
    options.bind_inputs = options.bind_outputs = true;
    check(dunnage_graph_create(device, &options, &graph));
    dunnage_queue *ops = dunnage_graph_queue(graph);

    HANDLE(tensor) frame, planes, scale, image, scores, best;
    const int64_t shape[] = {1, side, side, 3}, axes[] = {0, 3, 1, 2}, one = 1;
    const float per_level = 1 / 255.0f;
    check(dunnage_graph_add_input(graph, "frame", DUNNAGE_UINT8, 4, shape, &frame));
    check(dunnage_graph_add_constant(graph, DUNNAGE_FLOAT32, 0, nullptr, &per_level, &scale));
    check(dunnage_tensor_permute(frame, 4, axes, &planes));
    check(dunnage_op_rescale(ops, planes, scale, nullptr, DUNNAGE_FLOAT32, &image));

    HANDLE(model) model;
    auto input = sized<dunnage_model_input>();
    auto build = sized<dunnage_model_build_options>();
    input.tensor = image;
    build.outputs = &scores;
    check(dunnage_model_open(path, nullptr, &model));
    check(dunnage_model_build(model, graph, 1, &input, &build));

    HANDLE(kernel) vote;
    create_kernel(device, &vote);
    check(dunnage_graph_add_tensor(graph, DUNNAGE_UINT32, 0, nullptr, &best));
    dunnage_tensor *const tensors[] = {scores, best, votes};
    auto launch = sized<dunnage_launch_options>();
    launch.tensor_count = 3;
    launch.tensors = tensors;
    check(dunnage_kernel_launch(ops, vote, 1, &one, &launch));
    check(dunnage_graph_add_output(graph, "best", best));
    check(dunnage_graph_compile(graph, program));
}

dunnage_status run_frame(void *program, dunnage_queue *queue, dunnage_tensor *const *inputs,
                         dunnage_tensor **outputs)
{
    return dunnage_program_run_bound(queue, static_cast<dunnage_program *>(program), 1, inputs, 1,
                                     outputs);
}

// Frame i is brightest in channel i² mod 3.
void draw(dunnage_stream *stream, int i)
{
    dunnage_tensor *frame = dunnage_stream_input(stream, 0);
    void *pixels;
    check(dunnage_tensor_map(dunnage_stream_queue(stream), frame, DUNNAGE_ACCESS_DISCARD, &pixels));
    for (int at = 0; at < side * side * 3; at++)
        static_cast<uint8_t *>(pixels)[at] = at % 3 == i * i % 3 ? 200 : 50;
    check(dunnage_tensor_unmap(frame));
}

void run(const char *path)
{
    Application application;
    HANDLE(device) device;
    HANDLE(tensor) votes;
    application.create_and_adopt(&device);
    application.create_votes();
    check(dunnage_vulkan_wrap_buffer(device, application.buffer, classes * sizeof(uint32_t), 0,
                                     DUNNAGE_UINT32, 1, &classes, &votes));

    HANDLE(program) program;
    HANDLE(stream) stream;
    auto input = sized<dunnage_port>(), output = input;
    compile(device, path, votes, &program);
    check(dunnage_program_describe_input(program, 0, &input));
    check(dunnage_program_describe_output(program, 0, &output));
    check(dunnage_stream_create(device, 1, &input, 1, &output, nullptr, &stream));

    dunnage_queue *queue = dunnage_stream_queue(stream);
    check(dunnage_op_fill(queue, votes, dunnage_integer(0)));
    for (int sent = 0, got = 0; got < frames;) {
        if (sent < frames && !dunnage_stream_is_full(stream)) {
            draw(stream, sent++);
            check(dunnage_stream_submit(stream, run_frame, program));
        } else {
            uint32_t best;
            check(dunnage_stream_receive(stream));
            check(dunnage_tensor_read(queue, dunnage_stream_output(stream, 0), &best, sizeof best));
            std::printf("%u%c", best, ++got < frames ? ' ' : '\n');
        }
    }
    check(dunnage_vulkan_signal(queue, application.timeline, 1));
    application.wait_for(1);
    std::printf("%u %u %u\n", application.votes[0], application.votes[1], application.votes[2]);
}

} // namespace

int main(int argc, char **argv)
try {
    run(argc > 1 ? argv[1] : "model.onnx");
} catch (const std::exception &error) {
    std::fprintf(stderr, "engine: %s\n", error.what());
    return 1;
}
