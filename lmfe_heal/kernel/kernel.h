/* What the kernel's files share. twin.py defines each loop and the layout of every array. */
#ifndef LMFE_HEAL_KERNEL_H
#define LMFE_HEAL_KERNEL_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL_FUNCTION(name) PyObject *name(PyObject *module, PyObject *const *args, Py_ssize_t count)

KERNEL_FUNCTION(kernel_bpe);
KERNEL_FUNCTION(kernel_advance);
KERNEL_FUNCTION(kernel_allowed);
KERNEL_FUNCTION(kernel_build_tree);
KERNEL_FUNCTION(kernel_concatenate);
KERNEL_FUNCTION(kernel_descend);
KERNEL_FUNCTION(kernel_feed);
KERNEL_FUNCTION(kernel_fill);
KERNEL_FUNCTION(kernel_mask_logits);
KERNEL_FUNCTION(kernel_pack);
KERNEL_FUNCTION(kernel_shielded);
KERNEL_FUNCTION(kernel_stamp);
KERNEL_FUNCTION(kernel_suffixes_below);
KERNEL_FUNCTION(kernel_tokens_below);
KERNEL_FUNCTION(kernel_walk);

/* The attributes that the loops read, as interned strings. */
#define EACH_NAME(X)                                                                                                \
    X(common) X(counts) X(followers) X(is_final) X(job) X(known_moves) X(known_row) X(label) X(look_ahead) X(move) \
    X(moves) X(new_job) X(offsets) X(own) X(read) X(reads) X(row) X(running) X(signature) X(split) X(tables) X(text)
#define DECLARE_NAME(name) PyObject *name;
typedef struct {
    EACH_NAME(DECLARE_NAME)
} Names;
extern Names names;

/* The bytes of a table with an entry for each byte, or NULL with an exception set. */
const uint8_t *byte_table(PyObject *table);

/* Functions that return int give 0, or -1 with an exception set, unless they say otherwise. */
int expect_arguments(Py_ssize_t count, Py_ssize_t expected);
int read_ints(PyObject *source, Py_buffer *view, int group);
PyObject *damaged_tree(void);

/* Whether the items are in native order, and of one of these `struct` codes. */
int has_format(const Py_buffer *view, const char *codes);
int is_int32(const Py_buffer *view);

/* A growing array. It needs no GIL, so running out of memory only sets `failed`. */
typedef struct {
    int32_t *items;
    size_t size, capacity;
    int failed;
} Ints;

/* Room for `more` items at the end, or NULL. */
int32_t *ints_extend(Ints *list, size_t more);
PyObject *ints_slice(const Ints *list, size_t start, size_t end);

typedef struct {
    int32_t edge, past, first;
} Node;

#define DEPTH(node) ((node).edge >> 8)
#define BYTE(node) ((node).edge & 255)

/* A tree may lie in a file that changes under us, so each index is read once, and checked before it is used. */
typedef struct {
    Py_buffer node_view, token_view;
    const volatile Node *nodes;
    const int32_t *tokens;
    int32_t size, token_count; /* nodes[size] is the closing triple */
} Tree;

int tree_open(Tree *tree, PyObject *nodes, PyObject *tokens);
void tree_close(Tree *tree);

/* These two need no GIL. They return -1 for a damaged tree, and set no exception. */
int append_tokens(const Tree *tree, int32_t first, int32_t past, Ints *ids);
int append_suffixes(const Tree *tree, int32_t first, int32_t past, int32_t depth, Ints *pairs);

#endif
