/* The settings and weights of llama.c's model, from a GGUF file or a Hugging Face folder. */
#ifndef EXAMPLES_LLAMA_MODEL_H
#define EXAMPLES_LLAMA_MODEL_H

#include "check.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { GGUF, FOLDER };

enum {
    MOST_TOKENS = 1 << 17, /* Up to which sines and cosines are accurate. */
    MOST_HEAD_SIZE = 256,
};

typedef struct model {
    dunnage_queue *queue;
    dunnage_weights *file;
    uint64_t budget;              /* Of device memory; 0 for none. */
    const dunnage_speeds *speeds; /* That graphs are fitted by; NULL for typical ones. */
    dunnage_tensor **tensors;     /* Under a budget, none is loaded. */
    int format;
    const char *family;
    int64_t layers, heads, key_heads, head_size, window;
    float epsilon, frequencies[MOST_HEAD_SIZE / 2];
    bool own_head;           /* The embeddings may not stand in for the last product's weights. */
    dunnage_dtype precision; /* Of the activations: a float type, or int8 for those of products. */
    bool half_factors;       /* They stay float32, except where they are multiplied. */
    dunnage_cache *cache;
} model;

/* The two formats have their own names for each setting, so both are given. */
static double setting(const model *m, const char *gguf, const char *folder, double fallback)
{
    char key[128];
    snprintf(key, sizeof key, "%s.%s", m->format == GGUF ? m->family : "config",
             m->format == GGUF ? gguf : folder);
    if (dunnage_weights_get_real(m->file, key, &fallback) && isnan(fallback))
        fail("the model does not say its %s", key);
    return fallback;
}

static int64_t extent(const model *m, const char *gguf, const char *folder, double fallback)
{
    const double value = setting(m, gguf, folder, fallback);
    if (!(value >= 1 && value <= INT32_MAX))
        fail("the model's %s is %g", m->format == GGUF ? gguf : folder, value);
    return (int64_t)value;
}

/* And for each tensor, whose name is in a layer unless that is negative. NULL if it is absent. One
 * that is not loaded becomes a constant of the graph, which decides where to keep it. */
static dunnage_tensor *find(const model *m, dunnage_graph *graph, dunnage_scope *scope, int layer,
                            const char *gguf, const char *folder, const char *part, bool required)
{
    char prefix[32] = "", name[128];
    if (layer >= 0)
        snprintf(prefix, sizeof prefix, m->format == GGUF ? "blk.%d." : "model.layers.%d.", layer);
    snprintf(name, sizeof name, "%s%s.%s", prefix, m->format == GGUF ? gguf : folder, part);
    const size_t index = dunnage_weights_tensor_index(m->file, name);
    if (index == DUNNAGE_NOT_FOUND && !required)
        return NULL;
    if (index != DUNNAGE_NOT_FOUND && m->tensors[index])
        return m->tensors[index];
    /* Asking for a tensor that is absent, or of a type that did not load, gives the reason. */
    return DUNNAGE_MAKE(scope, dunnage_weights_add_constant, m->file, graph, name);
}

static bool flag(const model *m, const char *key, int64_t fallback)
{
    (void)dunnage_weights_get_integer(m->file, key, &fallback);
    return fallback;
}

/* transformers 5 renamed the group that these settings are in. */
static double rope_setting(const model *m, const char *gguf, const char *folder, double fallback)
{
    const char *const groups[] = {"", "rope_scaling.", "rope_parameters."};
    for (int i = 0; i < 3; i++) {
        char key[64];
        snprintf(key, sizeof key, "%s%s", groups[i], folder);
        fallback = setting(m, gguf, key, fallback);
    }
    return fallback;
}

/* A GGUF file that gives a factor and no kind means a linear one. */
static const char *rope_scaling(const model *m)
{
    char key[128];
    snprintf(key, sizeof key, "%s.rope.scaling.type", m->family);
    const char *const keys[] = {key, "config.rope_scaling.type", "config.rope_scaling.rope_type",
                                "config.rope_parameters.rope_type"};
    const char *kind = m->format == GGUF ? "linear" : "default";
    for (int i = 0; i < 4; i++)
        (void)dunnage_weights_get_text(m->file, keys[i], &kind);
    return strcmp(kind, "none") ? kind : "default";
}

/* Llama 3 slows only the waves that are long for the context that it was first trained on. */
static double llama3_slowdown(const model *m, double frequency, double factor)
{
    const double context = rope_setting(m, "", "original_max_position_embeddings", 8192);
    const double low = rope_setting(m, "", "low_freq_factor", 1);
    const double high = rope_setting(m, "", "high_freq_factor", 4);
    const double waves = context * frequency / (2 * acos(-1));
    const double share = fmin(fmax((waves - low) / (high - low), 0), 1);
    return 1 / ((1 - share) / factor + share);
}

static void find_frequencies(model *m)
{
    const char *scaling = rope_scaling(m);
    const bool linear = !strcmp(scaling, "linear"), llama3 = !strcmp(scaling, "llama3");
    if (!linear && !llama3 && strcmp(scaling, "default") != 0)
        fail("the rotary scaling '%s' is not supported", scaling);
    const double base = rope_setting(m, "rope.freq_base", "rope_theta", 10000);
    const double older_factor = setting(m, "rope.scale_linear", "", 1);
    const double factor = rope_setting(m, "rope.scaling.factor", "factor", older_factor);

    /* A GGUF file has Llama 3's slowdowns as a tensor. */
    dunnage_tensor *stored = NULL;
    if (dunnage_weights_tensor_index(m->file, "rope_freqs.weight") != DUNNAGE_NOT_FOUND)
        check(dunnage_weights_load(m->file, dunnage_queue_device(m->queue), "rope_freqs.weight",
                                   &stored));
    if (stored)
        check(dunnage_tensor_read(m->queue, stored, m->frequencies,
                                  m->head_size * sizeof(float) / 2));
    for (int i = 0; i < m->head_size / 2; i++) {
        double frequency = pow(base, -2.0 * i / (double)m->head_size);
        frequency /= llama3 ? llama3_slowdown(m, frequency, factor) : linear ? factor : 1;
        m->frequencies[i] = (float)(stored ? frequency / m->frequencies[i] : frequency);
    }
    dunnage_tensor_release(stored);
}

/* Tensor cores multiply float16 by float16 or packed weights. llama.cpp rounds to it there too. */
static bool suits_tensor_cores(const model *m)
{
    dunnage_device_info device = {.struct_size = sizeof device};
    check(dunnage_device_describe(dunnage_queue_device(m->queue), &device));
    bool suits = device.tensor_cores;
    for (size_t i = 0; i < dunnage_weights_tensor_count(m->file); i++) {
        dunnage_weights_tensor tensor = {.struct_size = sizeof tensor};
        check(dunnage_weights_describe_tensor(m->file, i, &tensor));
        const bool packed = tensor.dtype == DUNNAGE_DTYPE_DEFAULT;
        suits &= tensor.rank != 2 || packed || tensor.dtype == DUNNAGE_FLOAT16;
    }
    return suits;
}

/* The network would run with each of these, and give wrong tokens or an obscure error. */
static void refuse_variants(const model *m)
{
    const char *activation = "silu", *method;
    (void)dunnage_weights_get_text(m->file, "config.hidden_act", &activation);
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        fail("the activation '%s' is not supported", activation);
    if (!dunnage_weights_get_text(m->file, "config.quantization_config.quant_method", &method))
        fail("the quantization '%s' is not supported; take a GGUF file", method);
    if (flag(m, "config.use_sliding_window", false) ||
        (m->window && dunnage_weights_metadata(m->file, "config.layer_types")))
        fail("a sliding window in only some layers is not supported");
    if (extent(m, "rope.dimension_count", "", (double)m->head_size) != m->head_size)
        fail("rotating only a part of each head is not supported");
    if (m->head_size > MOST_HEAD_SIZE)
        fail("a head has %" PRId64 " elements; the limit is %d", m->head_size, MOST_HEAD_SIZE);
}

static void load(model *m, const char *path)
{
    check(dunnage_weights_open(path, &m->file));
    m->format = strcmp(dunnage_weights_format(m->file), "gguf") ? FOLDER : GGUF;
    check(dunnage_weights_get_text(
        m->file, m->format == GGUF ? "general.architecture" : "config.model_type", &m->family));
    const bool mistral = !strcmp(m->family, "mistral");
    if (!mistral && strcmp(m->family, "llama") != 0 && strcmp(m->family, "qwen2") != 0 &&
        strcmp(m->family, "qwen3") != 0)
        fail("the model is a '%s'; expected llama, mistral, qwen2 or qwen3", m->family);

    const int64_t width = extent(m, "embedding_length", "hidden_size", NAN);
    m->layers = extent(m, "block_count", "num_hidden_layers", NAN);
    m->heads = extent(m, "attention.head_count", "num_attention_heads", NAN);
    m->key_heads = extent(m, "attention.head_count_kv", "num_key_value_heads", (double)m->heads);
    m->head_size = extent(m, "attention.key_length", "head_dim", (double)width / (double)m->heads);
    m->window = mistral ? extent(m, "", "sliding_window", MOST_TOKENS) : 0;
    m->epsilon = (float)setting(m, "attention.layer_norm_rms_epsilon", "rms_norm_eps", NAN);
    m->own_head = !flag(m, "config.tie_word_embeddings", true);
    refuse_variants(m);

    m->half_factors = !m->precision && suits_tensor_cores(m);
    m->tensors = allocate(dunnage_weights_tensor_count(m->file), sizeof(dunnage_tensor *));
    if (!m->budget)
        check(dunnage_weights_load_all(m->file, dunnage_queue_device(m->queue), NULL, m->tensors));
    find_frequencies(m);
}

static void unload(model *m)
{
    for (size_t i = 0; i < dunnage_weights_tensor_count(m->file); i++)
        dunnage_tensor_release(m->tensors[i]);
    free(m->tensors);
    dunnage_weights_release(m->file);
}

#endif
