/* From pieces to a tree. */
#include "kernel.h"

#define LONGEST_PIECE (INT32_MAX >> 9) /* a node keeps its depth beside its byte */

KERNEL_FUNCTION(kernel_concatenate) {
    if (expect_arguments(count, 1) < 0) return NULL;
    if (!PyTuple_Check(args[0])) return PyErr_Format(PyExc_TypeError, "the pieces must be a tuple");
    Py_ssize_t size = PyTuple_Size(args[0]), total = 0, present = 0;
    for (Py_ssize_t token = 0; token < size; token++) {
        PyObject *piece = PyTuple_GetItem(args[0], token);
        if (piece == Py_None) continue;
        if (!PyBytes_Check(piece)) return PyErr_Format(PyExc_TypeError, "piece %zd is not bytes or None", token);
        total += PyBytes_Size(piece);
        present += PyBytes_Size(piece) > 0;
        if (total > INT32_MAX) return PyErr_Format(PyExc_ValueError, "the pieces are too long");
    }
    PyObject *text = PyBytes_FromStringAndSize(NULL, total);
    PyObject *offsets = text ? PyBytes_FromStringAndSize(NULL, 4 * (size + 1)) : NULL;
    PyObject *suffixes = offsets ? PyBytes_FromStringAndSize(NULL, 8 * present) : NULL;
    if (suffixes) {
        char *out = PyBytes_AsString(text);
        int32_t *offset = (int32_t *)PyBytes_AsString(offsets), *pair = (int32_t *)PyBytes_AsString(suffixes);
        offset[0] = 0;
        for (Py_ssize_t token = 0; token < size; token++) {
            PyObject *piece = PyTuple_GetItem(args[0], token);
            int32_t length = piece == Py_None ? 0 : (int32_t)PyBytes_Size(piece);
            offset[token + 1] = offset[token] + length;
            if (!length) continue;
            memcpy(out + offset[token], PyBytes_AsString(piece), length);
            *pair++ = (int32_t)token;
            *pair++ = length;
        }
    }
    return Py_BuildValue("NNN", text, offsets, suffixes);
}

typedef struct {
    uint64_t key; /* the first eight bytes, so that most comparisons need no pointer chase */
    const uint8_t *bytes;
    int32_t size, token;
} Entry;

static int compare(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    int order = memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
    return order ? order : a->size != b->size ? a->size - b->size : a->token - b->token;
}

/* A radix sort on the key, from the byte at `shift` down. */
static void sort(Entry *entries, Entry *spare, int32_t size, int shift) {
    if (size <= 32) {
        for (int32_t i = 1; i < size; i++) {
            Entry moved = entries[i];
            int32_t j = i;
            for (; j > 0 && compare(&moved, &entries[j - 1]) < 0; j--) entries[j] = entries[j - 1];
            entries[j] = moved;
        }
    } else if (shift < 0) {
        qsort(entries, size, sizeof *entries, compare);
    } else {
        int32_t next[257] = {0};
        for (int32_t i = 0; i < size; i++) next[(entries[i].key >> shift & 255) + 1]++;
        for (int byte = 0; byte < 256; byte++) next[byte + 1] += next[byte];
        for (int32_t i = 0; i < size; i++) spare[next[entries[i].key >> shift & 255]++] = entries[i];
        memcpy(entries, spare, size * sizeof *entries);
        for (int32_t byte = 0, start = 0; byte < 256; start = next[byte++])
            if (next[byte] - start > 1) sort(entries + start, spare, next[byte] - start, shift - 8);
    }
}

/* Gives the number of nodes, and leaves in `shared` how many bytes each entry has in common with the last. */
static int64_t count_nodes(const Entry *entries, int32_t size, int32_t *shared) {
    int64_t nodes = 1;
    for (int32_t i = 0; i < size; i++) {
        int32_t same = 0;
        if (i > 0)
            while (same < entries[i - 1].size && same < entries[i].size &&
                   entries[i - 1].bytes[same] == entries[i].bytes[same])
                same++;
        shared[i] = same;
        nodes += entries[i].size - same;
    }
    return nodes;
}

static void write_nodes(const Entry *entries, int32_t size, const int32_t *shared, Node *nodes, int32_t *tokens) {
    /* Until a node is closed, its `past` holds its parent. */
    int32_t open = 0, next = 1;
    nodes[0] = (Node){0, -1, 0};
    for (int32_t i = 0; i <= size; i++) {
        while (open >= 0 && (i == size || DEPTH(nodes[open]) > shared[i])) {
            int32_t parent = nodes[open].past;
            nodes[open].past = next;
            open = parent;
        }
        if (i == size) break;
        for (int32_t depth = shared[i]; depth < entries[i].size; depth++) {
            nodes[next] = (Node){(depth + 1) << 8 | entries[i].bytes[depth], open, i};
            open = next++;
        }
        tokens[i] = entries[i].token;
    }
    nodes[next] = (Node){0, 0, size};
}

static int read_entries(const Py_buffer *text, const Py_buffer *offsets, const int32_t *pairs, Entry *entries,
                        int32_t size) {
    for (int32_t i = 0; i < size; i++, pairs += 2) {
        int32_t token = pairs[0], length = pairs[1];
        if (token < 0 || token >= offsets->len / 4 - 1) return -1;
        int32_t end = ((const int32_t *)offsets->buf)[token + 1];
        if (length < 1 || length > LONGEST_PIECE || end < length || end > text->len) return -1;
        entries[i] = (Entry){0, (const uint8_t *)text->buf + end - length, length, token};
        for (int j = 0; j < length && j < 8; j++) entries[i].key |= (uint64_t)entries[i].bytes[j] << (56 - 8 * j);
    }
    return 0;
}

static PyObject *build(const Py_buffer *text, const Py_buffer *offsets, const Py_buffer *suffixes) {
    int32_t size = (int32_t)(suffixes->len / 8);
    Entry *entries = malloc((2 * (size_t)size + 1) * sizeof *entries);
    if (!entries) return PyErr_NoMemory();
    int32_t *shared = (int32_t *)(entries + size); /* the sort's spare half, once it is done */
    int64_t node_count = -1;
    PyThreadState *released = size > 20000 ? PyEval_SaveThread() : NULL;
    if (read_entries(text, offsets, suffixes->buf, entries, size) == 0) {
        sort(entries, entries + size, size, 56);
        node_count = count_nodes(entries, size, shared);
    }
    if (released) PyEval_RestoreThread(released);
    if (node_count < 0 || node_count > INT32_MAX / 4) {
        free(entries);
        return damaged_tree();
    }
    PyObject *nodes = PyBytes_FromStringAndSize(NULL, (node_count + 1) * sizeof(Node));
    PyObject *tokens = nodes ? PyBytes_FromStringAndSize(NULL, 4 * (Py_ssize_t)size) : NULL;
    if (tokens) write_nodes(entries, size, shared, (Node *)PyBytes_AsString(nodes), (int32_t *)PyBytes_AsString(tokens));
    free(entries);
    return Py_BuildValue("NN", nodes, tokens);
}

KERNEL_FUNCTION(kernel_build_tree) {
    Py_buffer text, offsets, suffixes;
    PyObject *result = NULL;
    if (expect_arguments(count, 3) < 0 || PyObject_GetBuffer(args[0], &text, PyBUF_SIMPLE) < 0) return NULL;
    if (read_ints(args[1], &offsets) == 0) {
        if (read_ints(args[2], &suffixes) == 0) {
            result = build(&text, &offsets, &suffixes);
            PyBuffer_Release(&suffixes);
        }
        PyBuffer_Release(&offsets);
    }
    PyBuffer_Release(&text);
    return result;
}
