/* The extension module, and the handling of arguments and arrays. */
#include "kernel.h"

int expect_arguments(Py_ssize_t count, Py_ssize_t expected) {
    if (count == expected) return 0;
    PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, count);
    return -1;
}

const uint8_t *byte_table(PyObject *table) {
    if (PyBytes_Check(table) && PyBytes_Size(table) == 256) return (const uint8_t *)PyBytes_AsString(table);
    PyErr_SetString(PyExc_TypeError, "a byte table must be 256 bytes");
    return NULL;
}

int has_format(const Py_buffer *view, const char *codes) {
    const char *format = view->format ? view->format : "B";
    if (format[0] && strchr(PY_LITTLE_ENDIAN ? "@=<" : "@=>", format[0])) format++;
    return format[0] && strchr(codes, format[0]) && !format[1];
}

int is_int32(const Py_buffer *view) { return view->itemsize == 4 && has_format(view, "iIlL"); }

/* A contiguous array of int32, or its bytes, that holds whole groups of `group` items. */
int read_ints(PyObject *source, Py_buffer *view, int group) {
    if (PyObject_GetBuffer(source, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return -1;
    if ((has_format(view, "B") || is_int32(view)) && view->len % (4 * group) == 0 && view->len / 4 < INT32_MAX &&
        (view->len == 0 || (uintptr_t)view->buf % 4 == 0))
        return 0;
    PyBuffer_Release(view);
    PyErr_Format(PyExc_ValueError, "expected an aligned array of int32, in groups of %d", group);
    return -1;
}

int32_t *ints_extend(Ints *list, size_t more) {
    if (list->size + more > list->capacity || !list->items) {
        size_t capacity = 2 * (list->size + more) + 64;
        int32_t *items = capacity < INT32_MAX / 2 ? realloc(list->items, capacity * sizeof *items) : NULL;
        if (!items) {
            list->failed = 1;
            return NULL;
        }
        list->items = items;
        list->capacity = capacity;
    }
    list->size += more;
    return list->items + list->size - more;
}

PyObject *ints_slice(const Ints *list, size_t start, size_t end) {
    if (list->failed) return PyErr_NoMemory();
    return PyBytes_FromStringAndSize(end > start ? (const char *)(list->items + start) : "", 4 * (end - start));
}

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))kernel_##name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(bpe),
    METHOD(advance),
    METHOD(allowed),
    METHOD(build_tree),
    METHOD(concatenate),
    METHOD(descend),
    METHOD(feed),
    METHOD(fill),
    METHOD(mask_logits),
    METHOD(pack),
    METHOD(shielded),
#ifndef _WIN32
    METHOD(stamp),
#endif
    METHOD(suffixes_below),
    METHOD(tokens_below),
    METHOD(walk),
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

Names names;

#define INTERN_NAME(name) \
    if (!names.name && !(names.name = PyUnicode_InternFromString(#name))) return NULL;

PyMODINIT_FUNC PyInit__native(void) {
    EACH_NAME(INTERN_NAME)
    return PyModuleDef_Init(&definition);
}
