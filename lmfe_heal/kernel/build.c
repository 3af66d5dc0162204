/* From pieces to a tree. */
#include "kernel.h"

#define LONGEST_PIECE (INT32_MAX >> 9) /* a node keeps its depth beside its byte */

/* Fills in the ends of the pieces, and their bytes. */
static int append_pieces(PyObject *pieces, int32_t *offsets, Ints *text) {
    offsets[0] = 0;
    for (Py_ssize_t token = 0, total = PyTuple_Size(pieces); token < total; token++) {
        PyObject *piece = PyTuple_GetItem(pieces, token);
        char *bytes = "";
        Py_ssize_t size = 0;
        if (piece != Py_None && PyBytes_AsStringAndSize(piece, &bytes, &size) < 0) return -1;
        if (size > LONGEST_PIECE || size > INT32_MAX - offsets[token])
            return PyErr_Format(PyExc_ValueError, "the pieces are too long"), -1;
        offsets[token + 1] = offsets[token] + (int32_t)size;
        if ((size_t)offsets[token + 1] >= 4 * text->size && !ints_extend(text, size + 2 * total))
            return PyErr_NoMemory(), -1;
        memcpy((char *)text->items + offsets[token], bytes, size);
    }
    return 0;
}

KERNEL_FUNCTION(kernel_concatenate) {
    if (expect_arguments(count, 1) < 0) return NULL;
    if (!PyTuple_Check(args[0])) return PyErr_Format(PyExc_TypeError, "the pieces must be a tuple");
    Py_ssize_t total = PyTuple_Size(args[0]), present = 0;
    PyObject *offsets = PyBytes_FromStringAndSize(NULL, 4 * (total + 1)), *suffixes = NULL, *result = NULL;
    if (!offsets) return NULL;
    int32_t *ends = (int32_t *)PyBytes_AsString(offsets);
    Ints text = {0};
    if (append_pieces(args[0], ends, &text) == 0) {
        for (Py_ssize_t token = 0; token < total; token++) present += ends[token + 1] > ends[token];
        suffixes = PyBytes_FromStringAndSize(NULL, 8 * present);
    }
    if (suffixes) {
        int32_t *pair = (int32_t *)PyBytes_AsString(suffixes);
        for (Py_ssize_t token = 0; token < total; token++) {
            if (ends[token + 1] == ends[token]) continue;
            *pair++ = (int32_t)token;
            *pair++ = ends[token + 1] - ends[token];
        }
        result = Py_BuildValue("NON", PyBytes_FromStringAndSize((char *)text.items, ends[total]), offsets, suffixes);
    }
    free(text.items);
    Py_DECREF(offsets);
    return result;
}

/* Sorting moves only these. Few comparisons need more than the first eight bytes. */
typedef struct {
    uint64_t key;
    int32_t token, size;
} Entry;

typedef struct {
    const uint8_t *text;
    const int32_t *offsets;
} Pieces;

static const uint8_t *bytes_of(Pieces pieces, const Entry *entry) {
    return pieces.text + pieces.offsets[entry->token + 1] - entry->size;
}

static int precedes(Pieces pieces, const Entry *a, const Entry *b) {
    if (a->key != b->key) return a->key < b->key;
    int order = memcmp(bytes_of(pieces, a), bytes_of(pieces, b), a->size < b->size ? a->size : b->size);
    return order ? order < 0 : a->size != b->size ? a->size < b->size : a->token < b->token;
}

static void merge_sort(Pieces pieces, Entry *entries, Entry *spare, int32_t size) {
    if (size < 2) return;
    int32_t half = size / 2, left = 0, right = half, next = 0;
    merge_sort(pieces, entries, spare, half);
    merge_sort(pieces, entries + half, spare, size - half);
    for (int32_t i = 0; i < half; i++) spare[i] = entries[i];
    while (left < half)
        entries[next++] = right < size && precedes(pieces, &entries[right], &spare[left]) ? entries[right++] : spare[left++];
}

/* A radix sort on the key, which has no branch to mispredict, and then a merge sort of each run of equal keys. */
static void sort(Pieces pieces, Entry *entries, Entry *spare, int32_t size) {
    if (size < 100) {
        merge_sort(pieces, entries, spare, size);
        return;
    }
    int32_t next[8][256] = {{0}};
    for (int32_t i = 0; i < size; i++)
        for (int digit = 0; digit < 8; digit++) next[digit][entries[i].key >> 8 * digit & 255]++;
    for (int digit = 0; digit < 8; digit++) {
        const Entry *from = digit % 2 ? spare : entries;
        Entry *to = digit % 2 ? entries : spare;
        for (int32_t byte = 0, start = 0; byte < 256; byte++) {
            start += next[digit][byte];
            next[digit][byte] = start - next[digit][byte];
        }
        for (int32_t i = 0; i < size; i++) to[next[digit][from[i].key >> 8 * digit & 255]++] = from[i];
    }
    for (int32_t start = 0, end = 1; start < size; start = end++) {
        while (end < size && entries[end].key == entries[start].key) end++;
        merge_sort(pieces, entries + start, spare, end - start);
    }
}

/* Gives the number of nodes, and leaves in `shared` how many bytes each entry has in common with the last. */
static int64_t count_nodes(Pieces pieces, const Entry *entries, int32_t size, int32_t *shared) {
    int64_t nodes = 1;
    for (int32_t i = 0; i < size; i++) {
        int32_t same = 0, most = i == 0 ? 0 : entries[i - 1].size < entries[i].size ? entries[i - 1].size : entries[i].size;
        if (i > 0) {
            uint64_t difference = entries[i - 1].key ^ entries[i].key;
            for (int shift = 0; shift < 64; shift += 8) same += difference >> shift == 0;
            if (!difference)
                while (same < most && bytes_of(pieces, &entries[i - 1])[same] == bytes_of(pieces, &entries[i])[same]) same++;
        }
        shared[i] = same < most ? same : most;
        nodes += entries[i].size - shared[i];
    }
    return nodes;
}

static void write_nodes(Pieces pieces, const Entry *entries, int32_t size, const int32_t *shared, Node *nodes,
                        int32_t *tokens) {
    /* Until a node is closed, its `past` holds its parent. */
    int32_t open = 0, next = 1, depth = 0;
    nodes[0] = (Node){0, -1, 0};
    for (int32_t i = 0; i <= size; i++) {
        for (int32_t kept = i < size ? shared[i] : -1; depth > kept; depth--) {
            int32_t parent = nodes[open].past;
            nodes[open].past = next;
            open = parent;
        }
        if (i == size) break;
        for (; depth < entries[i].size; depth++) {
            int byte = depth < 8 ? entries[i].key >> (56 - 8 * depth) & 255 : bytes_of(pieces, &entries[i])[depth];
            nodes[next] = (Node){(depth + 1) << 8 | byte, open, i};
            open = next++;
        }
        tokens[i] = entries[i].token;
    }
    nodes[next] = (Node){0, 0, size};
}

static int read_entries(const Py_buffer *text, const Py_buffer *offsets, const volatile int32_t *pairs,
                        Entry *entries, int32_t size) {
    for (int32_t i = 0; i < size; i++, pairs += 2) {
        int32_t token = pairs[0], length = pairs[1];
        if (token < 0 || token >= offsets->len / 4 - 1) return -1;
        int32_t end = ((const int32_t *)offsets->buf)[token + 1];
        if (length < 1 || length > LONGEST_PIECE || end < length || end > text->len) return -1;
        /* Reading all eight bytes and clearing the extra ones is quicker than stopping at the piece's end. */
        const uint8_t *bytes = (const uint8_t *)text->buf + end - length;
        uint8_t first[8] = {0};
        if (end - length <= text->len - 8)
            memcpy(first, bytes, 8);
        else
            memcpy(first, bytes, length < 8 ? length : 8);
        uint64_t key = 0;
        for (int j = 0; j < 8; j++) key = key << 8 | first[j];
        int extra = length < 8 ? 64 - 8 * length : 0;
        entries[i] = (Entry){key >> extra << extra, token, length};
    }
    return 0;
}

static PyObject *build(const Py_buffer *text, const Py_buffer *offsets, const Py_buffer *suffixes) {
    Pieces pieces = {text->buf, offsets->buf};
    int32_t size = (int32_t)(suffixes->len / 8);
    Entry *entries = malloc((2 * (size_t)size + 1) * sizeof *entries);
    if (!entries) return PyErr_NoMemory();
    int32_t *shared = (int32_t *)(entries + size); /* the sort's spare half, once it is done */
    int64_t node_count = -1;
    PyThreadState *released = size > 20000 ? PyEval_SaveThread() : NULL;
    if (read_entries(text, offsets, suffixes->buf, entries, size) == 0) {
        sort(pieces, entries, entries + size, size);
        node_count = count_nodes(pieces, entries, size, shared);
    }
    if (released) PyEval_RestoreThread(released);
    if (node_count < 0 || node_count > INT32_MAX / 4) {
        free(entries);
        return damaged_tree();
    }
    PyObject *nodes = PyBytes_FromStringAndSize(NULL, (node_count + 1) * sizeof(Node));
    PyObject *tokens = nodes ? PyBytes_FromStringAndSize(NULL, 4 * (Py_ssize_t)size) : NULL;
    if (tokens)
        write_nodes(pieces, entries, size, shared, (Node *)PyBytes_AsString(nodes), (int32_t *)PyBytes_AsString(tokens));
    free(entries);
    return Py_BuildValue("NN", nodes, tokens);
}

KERNEL_FUNCTION(kernel_build_tree) {
    Py_buffer text, offsets, suffixes;
    PyObject *result = NULL;
    if (expect_arguments(count, 3) < 0) return NULL;
    /* The sort reads these again after they are checked, and without the GIL. */
    if (!PyBytes_CheckExact(args[0]) || !PyBytes_CheckExact(args[1]))
        return PyErr_Format(PyExc_TypeError, "the text and the offsets must be bytes");
    if (PyObject_GetBuffer(args[0], &text, PyBUF_SIMPLE) < 0) return NULL;
    if (read_ints(args[1], &offsets, 1) == 0) {
        if (read_ints(args[2], &suffixes, 2) == 0) {
            result = build(&text, &offsets, &suffixes);
            PyBuffer_Release(&suffixes);
        }
        PyBuffer_Release(&offsets);
    }
    PyBuffer_Release(&text);
    return result;
}
