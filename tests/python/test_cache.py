"""A small decoder generates through a paged cache what NumPy computes from the whole text."""

import copy
import gc
import pickle
import threading
import weakref

import dunnage
import numpy as np
import pytest

LAYERS, HEADS, KEY_HEADS, SIZE = 2, 4, 2, 8
WIDTH = HEADS * SIZE
RANDOM = np.random.default_rng(0)
WEIGHTS = [
    [np.float32(RANDOM.normal(size=(WIDTH, n * SIZE)) / 6) for n in (HEADS, KEY_HEADS, KEY_HEADS)]
    for _ in range(LAYERS)
]
TOLERANCES = {"float32": 1e-5, "float16": 3e-3, "bfloat16": 3e-2, "int8": 3e-2}


def text(length, seed):
    return np.float32(np.random.default_rng(seed).normal(size=(length, WIDTH)))


def at_once(x):
    x = np.float64(x)
    for weights in WEIGHTS:
        q, k, v = ((x @ w).reshape(len(x), -1, SIZE).swapaxes(0, 1) for w in weights)
        k, v = (np.repeat(each, HEADS // KEY_HEADS, 0) for each in (k, v))
        scores = np.exp(q @ k.swapaxes(1, 2) / SIZE**0.5) * np.tri(len(x))
        x = x + (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
    return x


def decoder(x, cache, table, slots):
    batch, tokens, _ = x.shape
    for layer, weights in enumerate(WEIGHTS):
        q, k, v = (
            dunnage.swapaxes(dunnage.reshape(x @ w, (batch, tokens, -1, SIZE)), 1, 2)
            for w in weights
        )
        cache.append(layer, slots, k, v)
        pools = cache.keys(layer), cache.values(layer)
        seen = dunnage.attention(q, *pools, page_table=table, causal=True)
        x = x + dunnage.reshape(dunnage.swapaxes(seen, 1, 2), x.shape)
    return x


def new_cache(device, dtype="float32", **options):
    options = {"page_tokens": 4, "pages": 1} | options
    return dunnage.Cache(LAYERS, KEY_HEADS, SIZE, dtype=dtype, device=device, **options)


def feed(model, cache, sequences, texts, **options):
    """The model's outputs for each sequence's new tokens."""
    step = cache.extend(sequences, [len(each) for each in texts], **options)
    x = np.zeros((*step.slots.shape, WIDTH), np.float32)
    places = [
        slice(first, first + len(each)) for first, each in zip(step.columns, texts, strict=True)
    ]
    for row, place, each in zip(x, places, texts, strict=True):
        row[place] = each
    y = model(dunnage.asarray(x, device=cache.device), cache, step.table, step.slots).numpy()
    return [row[place] for row, place in zip(y, places, strict=True)]


def assert_near(actual, expected, dtype="float32"):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[dtype] * 4)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_token_by_token_gives_the_whole_texts_outputs(device, dtype):
    cache, whole = new_cache(device, dtype), text(11, 1)
    sequence = cache.sequence()
    outputs = [feed(decoder, cache, [sequence], [token[None]])[0] for token in whole]
    assert_near(np.concatenate(outputs), at_once(whole), dtype)
    assert (sequence.length, cache.report.pages, cache.keys(-1).dtype) == (11, 4, dtype)


def test_ragged_batches_never_see_the_nan_past_their_lengths(device):
    cache, fused = new_cache(device, pages=16), dunnage.fuse(decoder)
    for layer in range(LAYERS):
        cache.keys(layer)[...] = cache.values(layer)[...] = np.nan
    wholes = [text(14, 2), text(0, 3), text(9, 4)]
    sequences = [cache.sequence(), None, cache.sequence()]
    done = np.zeros(3, int)
    for counts in [(5, 0, 1), (1, 0, 2), (0, 0, 5), (3, 0, 0), (5, 0, 1)]:
        parts = [slice(start, start + n) for start, n in zip(done, counts, strict=True)]
        texts = [whole[part] for whole, part in zip(wholes, parts, strict=True)]
        outputs = feed(fused, cache, sequences, texts, width=5)
        for row in (0, 2):
            assert_near(outputs[row], at_once(wholes[row])[parts[row]])
        done += counts


def test_an_idle_row_gets_zeros(device):
    cache = new_cache(device)
    sequence = cache.sequence()
    step = cache.extend([sequence, None])
    ones = np.ones((2, KEY_HEADS, 1, SIZE))
    cache.append(0, step.slots, ones, ones)
    q = dunnage.ones((2, HEADS, 1, SIZE), dtype="float32", device=device)
    seen = dunnage.attention(q, cache.keys(0), cache.values(0), page_table=step.table).numpy()
    assert (seen[0] == 1).all() and (seen[1] == 0).all()
    assert step.table.shape == (2, 1 + 256 // 4) and step.slots.tolist() == [[0], [-1]]


@pytest.mark.parametrize("given", [np.asarray, lambda x: dunnage.asarray(x, device="cpu")])
def test_wide_slots_and_lengths_do_not_wrap_into_range(given):
    cache, ones = new_cache("cpu"), np.ones((1, KEY_HEADS, 3, SIZE), np.float32)
    cache.keys(0)[...] = 0
    cache.append(0, given(np.array([[2**32, 1 - 2**32, 2]])), ones, ones)
    assert cache.keys(0)[0, :, 0, 0].tolist() == [0, 0, 1, 0]
    q = dunnage.asarray(ones, device="cpu")
    for length in (np.int64(2**63 - 1), np.uint64(2**32), np.uint32(2**31)):
        assert (dunnage.attention(q, q, q, lengths=given(np.array([length]))).numpy() == 1).all()


def test_forks_share_their_past_and_not_their_futures(device):
    cache, past, futures = new_cache(device), text(10, 5), [text(3, 6), text(3, 7)]
    first = cache.sequence()
    feed(decoder, cache, [first], [past])
    second = copy.copy(first)
    assert (cache.report.used_pages, cache.report.shared_pages) == (3, 3)
    for output, future in zip(feed(decoder, cache, [first, second], futures), futures, strict=True):
        assert_near(output, at_once(np.concatenate([past, future]))[10:])
    assert (cache.report.used_pages, cache.report.shared_pages) == (6, 2)

    second.truncate(2)
    del first
    cache.trim()
    assert (cache.report.pages, cache.report.sequences) == (1, 1)
    again = np.concatenate([past[:2], futures[0]])
    assert_near(feed(decoder, cache, [second], [again[2:]])[0], at_once(again)[2:])


def test_a_full_pool_or_table_leaves_every_sequence_usable(device):
    cache = new_cache(device, memory_budget=3 * new_cache(device).report.page_bytes)
    wholes, sequences = [text(8, 8), text(4, 9)], [cache.sequence(), cache.sequence()]
    feed(decoder, cache, sequences, [whole[:3] for whole in wholes])
    with pytest.raises(MemoryError, match="the pool is full: 4 pages"):
        cache.extend(sequences, 2)
    with pytest.raises(IndexError, match="sequence 1: 5 tokens are past the table's capacity of 4"):
        cache.extend(sequences, [1, 2], capacity=4)
    outputs = feed(decoder, cache, sequences, [whole[3:] for whole in wholes])
    for output, whole in zip(outputs, wholes, strict=True):
        assert_near(output, at_once(whole)[3:])


def test_a_saved_sequence_goes_on_in_another_cache(device):
    cache, other = new_cache("cpu", "int8"), new_cache(device, "int8", page_tokens=2)
    whole, sequence = text(8, 10), cache.sequence()
    feed(decoder, cache, [sequence], [whole[:7]])
    restored = other.restore(sequence.save())
    assert restored.save() == sequence.save()
    assert_near(feed(decoder, other, [restored], [whole[7:]])[0], at_once(whole)[7:], "int8")
    with pytest.raises(ValueError, match="checksum"):
        other.restore(sequence.save()[:-1])


@pytest.mark.parametrize("captured", [False, True])
def test_a_fused_decoder_is_traced_again_only_when_the_pools_grow(device, captured):
    cache, whole, traces = new_cache(device, "int8"), text(16, 11), []

    @dunnage.fuse
    def fused(x, given, table, slots):
        traces.append(None)
        return decoder(x, given or cache, table, slots)

    def model(x, given, table, slots):
        return fused(x, None if captured else given, table, slots)

    sequence = cache.sequence()
    outputs = [feed(model, cache, [sequence], [token[None]])[0] for token in whole]
    assert_near(np.concatenate(outputs), at_once(whole), "int8")
    assert len(traces) == 3
    if not captured:
        other = new_cache(device, "int8", pages=4)
        assert_near(feed(model, other, [other.sequence()], [whole[:1]])[0], outputs[0])
        assert len(traces) == 3
        gone = weakref.ref(other)
        del other
        gc.collect()
        assert gone() is None


def test_threads_share_a_cache():
    cache = new_cache("cpu")

    def churn():
        for _ in range(200):
            sequence = cache.sequence()
            cache.extend([sequence, sequence.fork()], 9)

    threads = [threading.Thread(target=churn) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (cache.report.used_pages, cache.report.sequences) == (0, 0)


def test_misuse_is_refused():
    cache = new_cache("cpu")
    sequence, freed = cache.sequence(), cache.sequence()
    freed.free()
    x = dunnage.zeros((1,), device="cpu")
    for error, words, call in [
        (ValueError, "was freed", lambda: cache.extend([freed])),
        (ValueError, "another cache", lambda: new_cache("cpu").extend([sequence])),
        (ValueError, "twice", lambda: cache.extend([sequence, sequence])),
        (ValueError, "2 numbers for 1", lambda: cache.extend([sequence], [1, 1])),
        (ValueError, "gains -1 tokens", lambda: cache.extend([sequence], -1)),
        (ValueError, "gains 3 tokens", lambda: cache.extend([sequence], 3, width=2)),
        (TypeError, "not int", lambda: cache.extend([1])),
        (IndexError, "layer is 2", lambda: cache.keys(2)),
        (IndexError, "length is 1", lambda: sequence.truncate(1)),
        (ValueError, "pages is 0", lambda: new_cache("cpu", pages=0)),
        (ValueError, "dtype is int32", lambda: new_cache("cpu", "int32")),
        (TypeError, "save its sequences", lambda: pickle.dumps(cache)),
        (TypeError, "its save", lambda: pickle.dumps(sequence)),
        (RuntimeError, "fused", lambda: dunnage.fuse(lambda _: cache.extend([sequence]))(x)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert (sequence.length, repr(freed)) == (0, "<dunnage.Sequence freed>")
