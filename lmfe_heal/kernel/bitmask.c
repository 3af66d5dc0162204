/* Writing sets of tokens as bits. */
#include "kernel.h"

static int set_bits(uint32_t *row, Py_ssize_t words, const int32_t *ids, Py_ssize_t size) {
    for (Py_ssize_t i = 0; i < size; i++) {
        uint32_t id = (uint32_t)ids[i];
        if ((Py_ssize_t)(id >> 5) >= words) return PyErr_Format(PyExc_ValueError, "token %d is out of range", ids[i]), -1;
        row[id >> 5] |= 1u << (id & 31);
    }
    return 0;
}

static Py_ssize_t read_word_count(PyObject *number) {
    Py_ssize_t words = PyLong_AsSsize_t(number);
    if (words >= 0 && words <= 1 << 26) return words;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "the number of words is out of range");
    return -1;
}

KERNEL_FUNCTION(kernel_pack) {
    Py_buffer ids;
    Py_ssize_t words;
    if (expect_arguments(count, 2) < 0 || (words = read_word_count(args[1])) < 0 || read_ints(args[0], &ids, 1) < 0)
        return NULL;
    PyObject *bitmask = PyBytes_FromStringAndSize(NULL, 4 * words);
    if (bitmask && set_bits(memset(PyBytes_AsString(bitmask), 0, 4 * words), words, ids.buf, ids.len / 4) < 0)
        Py_CLEAR(bitmask);
    PyBuffer_Release(&ids);
    return bitmask;
}

static int is_int32_row(const Py_buffer *view) {
    return !view->readonly && is_int32(view) && view->ndim > 0 && view->shape[view->ndim - 1] * 4 == view->len &&
           (uintptr_t)view->buf % 4 == 0 && PyBuffer_IsContiguous(view, 'C');
}

/* Bitmasks go first, so that the first can be copied where the row would otherwise be cleared. */
static int write_union(uint32_t *row, Py_ssize_t words, PyObject *parts) {
    Py_ssize_t total = PyTuple_Size(parts), size;
    char *bytes;
    int written = 0;
    for (Py_ssize_t i = 0; i < total; i++) {
        PyObject *part = PyTuple_GetItem(parts, i);
        if (PyBytes_CheckExact(part)) continue;
        if (PyBytes_AsStringAndSize(part, &bytes, &size) < 0) return -1;
        if (size != 4 * words) return PyErr_Format(PyExc_ValueError, "a bitmask has the wrong size"), -1;
        if (written++)
            for (Py_ssize_t word = 0; word < words; word++) row[word] |= ((const uint32_t *)bytes)[word];
        else
            memcpy(row, bytes, size);
    }
    if (!written) memset(row, 0, 4 * words);
    for (Py_ssize_t i = 0; i < total; i++) {
        PyObject *part = PyTuple_GetItem(parts, i);
        if (!PyBytes_CheckExact(part)) continue;
        PyBytes_AsStringAndSize(part, &bytes, &size);
        if (size % 4) return PyErr_Format(PyExc_ValueError, "an array of ids has the wrong size"), -1;
        if (set_bits(row, words, (const int32_t *)bytes, size / 4) < 0) return -1;
    }
    return 0;
}

KERNEL_FUNCTION(kernel_fill) {
    Py_buffer row;
    Py_ssize_t words;
    if (expect_arguments(count, 3) < 0 || (words = read_word_count(args[1])) < 0) return NULL;
    if (!PyTuple_Check(args[2])) return PyErr_Format(PyExc_TypeError, "the parts must be a tuple");
    if (PyObject_GetBuffer(args[0], &row, PyBUF_RECORDS_RO) < 0) return NULL;
    int status = -1;
    if (!is_int32_row(&row))
        PyErr_SetString(PyExc_TypeError, "the row must be a writable, contiguous row of int32");
    else if (row.len < 4 * words)
        PyErr_Format(PyExc_ValueError, "the row must have %zd words or more", words);
    else if ((status = write_union(row.buf, words, args[2])) == 0)
        memset((uint32_t *)row.buf + words, 0, row.len - 4 * words);
    PyBuffer_Release(&row);
    if (status < 0) return NULL;
    Py_RETURN_NONE;
}
