/* Reading a mapped file that another program may cut short. A page past its end raises SIGBUS, which kills. */
#include "kernel.h"

#ifdef _WIN32 /* There a mapped file can't be cut short. */

static PyObject *call_shielded(const Py_buffer *mapping, PyObject *function, PyObject *arguments) {
    return PyObject_CallObject(function, arguments);
}

#else
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

typedef struct {
    char *start;
    size_t size;
} Range;

static _Thread_local volatile Range shielded; /* the signal goes to the thread that was reading */
static volatile sig_atomic_t blankings;
static struct sigaction hosts_action;
static size_t readers; /* guarded by the GIL; our handler is installed only while there are any */

/* Puts zeros in the mapping's place, so that the read goes on. Any other bus error is the host's. */
static void on_bus_error(int number, siginfo_t *info, void *context) {
    Range range = shielded;
    if ((uintptr_t)info->si_addr - (uintptr_t)range.start < range.size) {
        blankings++;
        if (mmap(range.start, range.size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0) != MAP_FAILED) return;
    }
    sigaction(number, &hosts_action, NULL);
    raise(number);
}

static PyObject *call_shielded(const Py_buffer *mapping, PyObject *function, PyObject *arguments) {
    static const struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    const Range outer = shielded;
    const sig_atomic_t blankings_before = blankings;
    if (readers++ == 0) sigaction(SIGBUS, &ours, &hosts_action);
    shielded = (Range){mapping->buf, mapping->len};
    PyObject *result = PyObject_CallObject(function, arguments);
    shielded = outer;
    if (--readers == 0) sigaction(SIGBUS, &hosts_action, NULL);
    if (!result || blankings == blankings_before) return result;
    Py_DECREF(result);
    return damaged_tree();
}

static long long nanoseconds(struct timespec time) { return time.tv_sec * 1000000000ULL + time.tv_nsec; }

/* It follows every read of a mapping, and `os.fstat` would take as long as most of those. */
KERNEL_FUNCTION(kernel_stamp) {
    struct stat status;
    int descriptor = expect_arguments(count, 1) < 0 ? -1 : PyObject_AsFileDescriptor(args[0]);
    if (descriptor < 0) return NULL;
    if (fstat(descriptor, &status) < 0) return PyErr_SetFromErrno(PyExc_OSError);
    return Py_BuildValue("LLL", (long long)status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim));
}

#endif

KERNEL_FUNCTION(kernel_shielded) {
    Py_buffer mapping;
    if (expect_arguments(count, 3) < 0) return NULL;
    if (!PyTuple_Check(args[2])) return PyErr_Format(PyExc_TypeError, "the arguments must be a tuple");
    if (PyObject_GetBuffer(args[0], &mapping, PyBUF_SIMPLE) < 0) return NULL;
    PyObject *result = call_shielded(&mapping, args[1], args[2]);
    PyBuffer_Release(&mapping);
    return result;
}
