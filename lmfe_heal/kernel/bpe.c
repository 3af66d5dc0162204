/* Byte-pair encoding, as far as healing needs it. bpe_twin.py explains each function.
   `merge` may let another thread in, so what is remembered is written only once it is complete. */
#include "kernel.h"
#include <math.h>

typedef struct {
    float rank;
    int32_t first, last;
} Step;

typedef struct {
    PyObject *arguments, *merge;
    const uint8_t *text;
    const int32_t *offsets;
    uint32_t count, mask, *slots; /* A hash table from piece to token + 1. */
    float *ranks;                 /* At offsets[t] + n, the merge of t's first n bytes with the rest. 0 if not asked. */
    Step **traces;                /* By token, made on first use. */
} Bpe;

#define PIECE(token) (bpe->text + bpe->offsets[token])
#define SIZE(token) (bpe->offsets[(token) + 1] - bpe->offsets[token])

static uint32_t *slot_of(const Bpe *bpe, const uint8_t *data, int32_t size) {
    /* The start, the middle and the end tell pieces apart well enough, and need no loop. */
    uint32_t start = data[0], middle = data[size / 2], end = data[size - 1];
    if (size >= 4) memcpy(&start, data, 4), memcpy(&middle, data + size / 2 - 2, 4), memcpy(&end, data + size - 4, 4);
    const uint64_t odd = 0x9E3779B97F4A7C15u;
    for (uint32_t hash = (((start * odd + middle) * odd + end) * odd + size) * odd >> 32;; hash++) {
        uint32_t *slot = bpe->slots + (hash & bpe->mask);
        if (!*slot || (SIZE(*slot - 1) == size && !memcmp(PIECE(*slot - 1), data, size))) return slot;
    }
}

/* The rank at which data[:cut] merges with data[cut:size]. After an error nothing merges. */
static float rank_of(Bpe *bpe, const uint8_t *data, int32_t cut, int32_t size) {
    uint32_t whole = cut > 0 && cut < size ? *slot_of(bpe, data, size) : 0;
    if (!whole) return INFINITY;
    if (bpe->merge == Py_None) return (float)(whole - 1);
    float *known = bpe->ranks + bpe->offsets[whole - 1] + cut, rank = INFINITY;
    if (*known) return *known;
    uint32_t left = *slot_of(bpe, data, cut), right = *slot_of(bpe, data + cut, size - cut);
    if (left && right && !PyErr_Occurred()) {
        PyObject *merged = PyObject_CallFunction(bpe->merge, "II", left - 1, right - 1), *token;
        if (merged && merged != Py_None) PyArg_Parse(merged, "(fO)", &rank, &token);
        Py_XDECREF(merged);
    }
    return PyErr_Occurred() ? INFINITY : (*known = rank);
}

static int32_t symbol_size(Bpe *bpe, const uint8_t *data, int32_t most) {
    int32_t size = 1 + (*data >= 0xC0) + (*data >= 0xE0) + (*data >= 0xF0);
    if (size > most) size = most;
    for (int32_t cut = 1; cut < size; cut++)
        if (rank_of(bpe, data, cut, size) < INFINITY) return 1;
    return size > 1 && *slot_of(bpe, data, size) ? size : 1;
}

/* The caller frees the steps. NULL after an error. */
static Step *trace(Bpe *bpe, const uint8_t *data, int32_t size) {
    struct { int32_t start; float rank; } *parts = malloc((size + 2) * sizeof *parts);
    Step *steps = malloc((size + 1) * sizeof *steps), *step = steps;
    if (!parts || !steps) return free(parts), free(steps), (Step *)PyErr_NoMemory();
    int32_t count = 0;
    for (int32_t at = 0; at < size; at += symbol_size(bpe, data + at, size - at)) parts[count++].start = at;
    parts[count].start = parts[count + 1].start = size;
#define RANK(i) rank_of(bpe, data + parts[i].start, parts[i + 1].start - parts[i].start, parts[i + 2].start - parts[i].start)
    for (int32_t i = 0; i < count; i++) parts[i].rank = RANK(i);
    float best = -INFINITY;
    for (int32_t at = 0;; count--) {
        /* A run merges from left to right at one rank, so its next merge is found without a full search. */
        int32_t next = at + 1;
        if (next < count && parts[next].rank == best && parts[at].rank > best && (!at || parts[at - 1].rank > best))
            at = next;
        else {
            best = INFINITY;
            for (int32_t i = 0; i < count; i++)
                if (parts[i].rank < best) best = parts[at = i].rank;
        }
        *step++ = (Step){best, parts[1].start, count ? size - parts[count - 1].start : 0};
        if (best == INFINITY) break;
        memmove(parts + at + 1, parts + at + 2, (count - at) * sizeof *parts);
        parts[at].rank = RANK(at);
        if (at > 0) parts[at - 1].rank = RANK(at - 1);
    }
    free(parts);
    return PyErr_Occurred() ? free(steps), NULL : steps;
}

static const Step *last_step(const Step *step) {
    while (step->rank < INFINITY) step++;
    return step;
}

/* The left piece ends at `boundary`, where the right one begins. */
static int joins(Bpe *bpe, const uint8_t *boundary, const Step *left, const Step *right) {
    for (;;) {
        int32_t last = left->last, first = right->first;
        float across = rank_of(bpe, boundary - last, last, last + first);
        while (left->last == last && right->first == first) {
            if (across < left->rank && across <= right->rank) return 1;
            if (left->rank == INFINITY && right->rank == INFINITY) return 0;
            left->rank <= right->rank ? left++ : right++;
        }
    }
}

static PyObject *last_part(PyObject *capsule, PyObject *arguments) {
    const char *word;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &word, &size)) return NULL;
    Step *steps = trace(PyCapsule_GetPointer(capsule, NULL), (const uint8_t *)word, (int32_t)size);
    int32_t last = steps ? last_step(steps)->last : 0;
    return steps ? free(steps), PyBytes_FromStringAndSize(word + size - last, last) : NULL;
}

static PyObject *partition(PyObject *capsule, PyObject *arguments) {
    Bpe *bpe = PyCapsule_GetPointer(capsule, NULL);
    const uint8_t *left;
    const uint32_t *tokens;
    Py_ssize_t size, count;
    if (!PyArg_ParseTuple(arguments, "y#y#", &left, &size, &tokens, &count)) return NULL;
    Step *lefts = trace(bpe, left, (int32_t)size);
    Ints sorted[3] = {{0}}, pair = {0};
    for (Py_ssize_t i = 0; i < count / 4 && !PyErr_Occurred(); i++) {
        uint32_t token = tokens[i];
        if (token >= bpe->count) { damaged_tree(); break; }
        if (!bpe->traces[token]) {
            Step *steps = trace(bpe, PIECE(token), SIZE(token));
            if (!steps) break;
            bpe->traces[token] ? free(steps) : (void)(bpe->traces[token] = steps);
        }
        pair.size = 0;
        uint8_t *both = (uint8_t *)ints_extend(&pair, (size + SIZE(token)) / 4 + 1);
        if (!both) { PyErr_NoMemory(); break; }
        memcpy(both, left, size);
        memcpy(both + size, PIECE(token), SIZE(token));
        const Step *rights = bpe->traces[token];
        int kind = last_step(rights)->last < SIZE(token) ? 2 : joins(bpe, both + size, lefts, rights);
        int32_t *place = ints_extend(sorted + kind, 1);
        if (place) *place = (int32_t)token;
    }
#define ALL(list) ints_slice(&list, 0, list.size)
    PyObject *result = PyErr_Occurred() ? NULL : Py_BuildValue("NNN", ALL(sorted[0]), ALL(sorted[1]), ALL(sorted[2]));
    free(lefts), free(pair.items), free(sorted[0].items), free(sorted[1].items), free(sorted[2].items);
    return result;
}

static void drop(PyObject *capsule) {
    Bpe *bpe = PyCapsule_GetPointer(capsule, NULL);
    for (uint32_t token = 0; bpe->traces && token < bpe->count; token++) free(bpe->traces[token]);
    Py_XDECREF(bpe->arguments);
    free(bpe->slots), free(bpe->ranks), free(bpe->traces), free(bpe);
}

static int fill_table(Bpe *bpe) {
    Py_ssize_t size, bytes;
    if (!PyArg_ParseTuple(bpe->arguments, "y#y#O", &bpe->text, &size, &bpe->offsets, &bytes, &bpe->merge)) return -1;
    bpe->count = bytes < 4 ? 0 : (uint32_t)(bytes / 4 - 1);
    while (bpe->mask / 3 <= bpe->count) bpe->mask = 2 * bpe->mask + 1;
    bpe->slots = calloc(bpe->mask + 1, sizeof *bpe->slots);
    bpe->ranks = calloc(size + 1, sizeof *bpe->ranks);
    bpe->traces = calloc(bpe->count + 1, sizeof *bpe->traces);
    if (!bpe->slots || !bpe->ranks || !bpe->traces) return PyErr_NoMemory(), -1;
    for (uint32_t token = 0; token < bpe->count; token++) {
        const int32_t *bounds = bpe->offsets + token;
        if (bounds[0] < 0 || bounds[1] < bounds[0] || bounds[1] > size) return damaged_tree(), -1;
        if (SIZE(token)) *slot_of(bpe, PIECE(token), SIZE(token)) = token + 1;
    }
    return 0;
}

KERNEL_FUNCTION(kernel_bpe) {
    static PyMethodDef methods[] = {{"last_part", last_part, METH_VARARGS}, {"partition", partition, METH_VARARGS}};
    if (expect_arguments(count, 3) < 0) return NULL;
    if (!PyBytes_Check(args[0]) || !PyBytes_Check(args[1])) return PyErr_Format(PyExc_TypeError, "expected bytes");
    Bpe *bpe = calloc(1, sizeof *bpe);
    PyObject *capsule = bpe ? PyCapsule_New(bpe, NULL, drop) : PyErr_NoMemory(), *result = NULL;
    if (!capsule) return free(bpe), NULL;
    if ((bpe->arguments = PyTuple_Pack(3, args[0], args[1], args[2])) && fill_table(bpe) == 0)
        result = Py_BuildValue("NN", PyCFunction_New(methods, capsule), PyCFunction_New(methods + 1, capsule));
    Py_DECREF(capsule);
    return result;
}
