/* Overwriting the logits that a bitmask forbids. logits_twin.py defines the loop. */
#include "kernel.h"

#ifdef _MSC_VER
#include <intrin.h>
#define prefetch(address) ((void)0)
static int lowest_bit(uint32_t word) {
    unsigned long index;
    _BitScanForward(&index, word);
    return (int)index;
}
#else
#define prefetch(address) __builtin_prefetch(address, 1)
#define lowest_bit __builtin_ctz
#endif

/* A large batch does not fit the processor's cache, so logits are asked for this many words early. */
enum { AHEAD = 64, CACHE_LINE = 64 };

static int has_few_bits(uint32_t word) {
    for (int i = 0; i < 4; i++) word &= word - 1;
    return word == 0;
}

/* Testing against a table vectorises with SSE2 and NEON. Shifting by the lane's number would need AVX2. */
#define FOUR_BITS(first) 1u << (first), 2u << (first), 4u << (first), 8u << (first)
static const uint32_t BIT[32] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                 FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};

/* Most words forbid very few of their tokens or all of them, and then no logit has to be read. */
#define DEFINE_MASK_WORDS(name, Item)                                                                             \
    static void name(Item *items, const uint32_t *words, Py_ssize_t size, const char *bytes) {                    \
        Item value;                                                                                               \
        memcpy(&value, bytes, sizeof value);                                                                      \
        for (Py_ssize_t index = 0; index < size; index++, items += 32) {                                          \
            uint32_t forbidden = ~words[index];                                                                   \
            if (index + AHEAD < size)                                                                             \
                for (size_t i = 0; i < 32; i += CACHE_LINE / sizeof value) prefetch(items + 32 * AHEAD + i);      \
            if (has_few_bits(forbidden))                                                                          \
                for (; forbidden; forbidden &= forbidden - 1) items[lowest_bit(forbidden)] = value;               \
            else if (forbidden == UINT32_MAX)                                                                     \
                for (int i = 0; i < 32; i++) items[i] = value;                                                    \
            else                                                                                                  \
                for (int i = 0; i < 32; i++) items[i] ^= (items[i] ^ value) & (Item)-((forbidden & BIT[i]) != 0); \
        }                                                                                                         \
    }

DEFINE_MASK_WORDS(mask_words_16, uint16_t)
DEFINE_MASK_WORDS(mask_words_32, uint32_t)

/* A buffer of one or two dimensions, seen as two. Strides are in bytes. */
typedef struct {
    char *start;
    Py_ssize_t height, width, row_stride, stride, item_size;
} Grid;

static Grid grid_of(const Py_buffer *view) {
    int last = view->ndim - 1;
    Grid grid = {view->buf, last ? view->shape[0] : 1, view->shape[last], 0, view->itemsize, view->itemsize};
    if (view->strides) grid.stride = view->strides[last];
    if (last) grid.row_stride = view->strides ? view->strides[0] : grid.width * grid.stride;
    return grid;
}

static int is_packed(const Grid *grid, const char *row) {
    return grid->stride == grid->item_size && (uintptr_t)row % grid->item_size == 0;
}

static void mask_row(const Grid *logits, const Grid *bitmask, Py_ssize_t row, const char *value) {
    char *items = logits->start + row * logits->row_stride;
    const char *words = bitmask->start + row * bitmask->row_stride;
    Py_ssize_t whole = 0, size = logits->item_size;
    if ((size == 2 || size == 4) && is_packed(logits, items) && is_packed(bitmask, words)) {
        whole = Py_MIN(bitmask->width, logits->width / 32);
        if (size == 2)
            mask_words_16((uint16_t *)items, (const uint32_t *)words, whole, value);
        else
            mask_words_32((uint32_t *)items, (const uint32_t *)words, whole, value);
    }
    for (Py_ssize_t column = 32 * whole; column < logits->width; column++) {
        uint32_t word = 0;
        if (column / 32 < bitmask->width) memcpy(&word, words + column / 32 * bitmask->stride, 4);
        if (!(word >> column % 32 & 1)) memcpy(items + column * logits->stride, value, size);
    }
}

static const char *find_fault(const Py_buffer *logits, const Py_buffer *bitmask, Py_ssize_t value_size) {
    if (logits->ndim < 1 || logits->ndim > 2 || bitmask->ndim < 1 || bitmask->ndim > 2)
        return "the logits and the bitmask must have one or two dimensions";
    if (!is_int32(bitmask)) return "the bitmask must be of int32";
    if (logits->itemsize != value_size || !has_format(logits, "efdh"))
        return "the logits must be floats of the value's size";
    Grid grid = grid_of(logits);
    if (bitmask->ndim == 2 && bitmask->shape[0] != grid.height)
        return "the bitmask must have a row for each row of the logits";
    if (logits->readonly || (logits->len && ((grid.height > 1 && !grid.row_stride) || (grid.width > 1 && !grid.stride))))
        return "the logits must be writable, and not an expanded view";
    return NULL;
}

/* The rows are bytes, which no other thread can change once they are checked. */
static const char *mask_rows(Grid logits, Grid bitmask, PyObject *rows, const char *value) {
    const char *chosen = rows == Py_None ? NULL : PyBytes_AsString(rows);
    Py_ssize_t total = chosen ? PyBytes_Size(rows) / 8 : logits.height;
    int64_t row;
    for (Py_ssize_t i = 0; chosen && i < total; i++) {
        memcpy(&row, chosen + 8 * i, 8);
        if (row < 0 || row >= logits.height) return "a row is out of range";
    }
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < total; i++) {
        row = i;
        if (chosen) memcpy(&row, chosen + 8 * i, 8);
        mask_row(&logits, &bitmask, (Py_ssize_t)row, value);
    }
    Py_END_ALLOW_THREADS
    return NULL;
}

KERNEL_FUNCTION(kernel_mask_logits) {
    if (expect_arguments(count, 4) < 0) return NULL;
    PyObject *rows = args[2], *value = args[3];
    if (!PyBytes_Check(value) || (rows != Py_None && (!PyBytes_Check(rows) || PyBytes_Size(rows) % 8)))
        return PyErr_Format(PyExc_TypeError, "the value must be bytes, and the rows None or bytes of int64");
    Py_buffer logits, bitmask;
    if (PyObject_GetBuffer(args[0], &logits, PyBUF_RECORDS_RO) < 0) return NULL;
    if (PyObject_GetBuffer(args[1], &bitmask, PyBUF_RECORDS_RO) < 0) {
        PyBuffer_Release(&logits);
        return NULL;
    }
    const char *fault = find_fault(&logits, &bitmask, PyBytes_Size(value));
    if (!fault) fault = mask_rows(grid_of(&logits), grid_of(&bitmask), rows, PyBytes_AsString(value));
    PyBuffer_Release(&logits);
    PyBuffer_Release(&bitmask);
    if (fault) return PyErr_Format(PyExc_ValueError, "%s", fault);
    Py_RETURN_NONE;
}
