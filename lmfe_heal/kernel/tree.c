/* Reading a tree: its ranges of tokens, and the paths of given words. */
#include "kernel.h"

#define ABSENT (-1)
#define DAMAGED (-2)

PyObject *damaged_tree(void) { return PyErr_Format(PyExc_IndexError, "the prefix tree holds an index out of range"); }

int tree_open(Tree *tree, PyObject *nodes, PyObject *tokens) {
    if (read_ints(nodes, &tree->node_view, sizeof(Node) / 4) < 0) return -1;
    if (read_ints(tokens, &tree->token_view, 1) < 0) {
        PyBuffer_Release(&tree->node_view);
        return -1;
    }
    tree->nodes = tree->node_view.buf;
    tree->tokens = tree->token_view.buf;
    tree->size = (int32_t)(tree->node_view.len / sizeof(Node)) - 1;
    tree->token_count = (int32_t)(tree->token_view.len / 4);
    if (tree->size >= 1 && tree->nodes[0].past == tree->size) return 0;
    tree_close(tree);
    damaged_tree();
    return -1;
}

void tree_close(Tree *tree) {
    PyBuffer_Release(&tree->node_view);
    PyBuffer_Release(&tree->token_view);
}

int append_tokens(const Tree *tree, int32_t first, int32_t past, Ints *ids) {
    int32_t start = tree->nodes[first].first, end = tree->nodes[past].first;
    if (start < 0 || start > end || end > tree->token_count) return -1;
    if (ids->size + (end - start) > (size_t)tree->token_count) return -1; /* no token comes twice */
    int32_t *room = start < end ? ints_extend(ids, end - start) : NULL;
    if (room) memcpy(room, tree->tokens + start, 4 * (size_t)(end - start));
    return 0;
}

int append_suffixes(const Tree *tree, int32_t first, int32_t past, int32_t depth, Ints *pairs) {
    int32_t start = tree->nodes[first].first;
    if (past < first || past > tree->size || start < 0) return -1;
    for (int32_t node = first; node < past; node++) {
        int32_t end = tree->nodes[node + 1].first, length = DEPTH(tree->nodes[node]) - depth;
        if (end < start || end > tree->token_count || length < 1) return -1;
        for (int32_t *pair; start < end && (pair = ints_extend(pairs, 2)); start++) {
            pair[0] = tree->tokens[start];
            pair[1] = length;
        }
    }
    return 0;
}

/* The child for `byte`, looking from the sibling `*from` on. Leaves `*from` at the sibling where it stopped. */
static int32_t find_child(const Tree *tree, int32_t parent, int32_t *from, uint8_t byte) {
    int32_t node = *from, past = tree->nodes[parent].past;
    if (past > tree->size) return DAMAGED;
    while (node < past && BYTE(tree->nodes[node]) < byte) {
        int32_t sibling = tree->nodes[node].past;
        if (sibling <= node) return DAMAGED;
        node = sibling;
    }
    *from = node;
    return node < past && BYTE(tree->nodes[node]) == byte ? node : ABSENT;
}

static PyObject *subtree_tokens(const Tree *tree, int32_t node) {
    int32_t past = tree->nodes[node].past;
    if (past <= node || past > tree->size) return damaged_tree();
    int32_t start = tree->nodes[node].first, end = tree->nodes[past].first;
    if (start < 0 || start > end || end > tree->token_count) return damaged_tree();
    return PyBytes_FromStringAndSize((const char *)(tree->tokens + start), 4 * (Py_ssize_t)(end - start));
}

KERNEL_FUNCTION(kernel_tokens_below) {
    Tree tree;
    char *word;
    Py_ssize_t size;
    if (expect_arguments(count, 3) < 0 || PyBytes_AsStringAndSize(args[2], &word, &size) < 0) return NULL;
    if (tree_open(&tree, args[0], args[1]) < 0) return NULL;
    int32_t node = 0;
    for (Py_ssize_t i = 0; i < size && node >= 0; i++) {
        int32_t from = node + 1;
        node = find_child(&tree, node, &from, word[i]);
    }
    PyObject *result = node >= 0 ? subtree_tokens(&tree, node) : node == ABSENT ? PyBytes_FromString("") : damaged_tree();
    tree_close(&tree);
    return result;
}

static int append_new(PyObject *list, PyObject *item) {
    int status = item ? PyList_Append(list, item) : -1;
    Py_XDECREF(item);
    return status;
}

/* The last of the sorted words from `index` on that start with the same `size` bytes as that one. */
static Py_ssize_t last_alike(PyObject *words, Py_ssize_t index, Py_ssize_t total, const char *word, Py_ssize_t size) {
    for (Py_ssize_t stride = 1; stride > 0;) {
        char *other = NULL;
        Py_ssize_t length = -1;
        if (index + stride < total && PyBytes_AsStringAndSize(PyTuple_GetItem(words, index + stride), &other, &length) < 0)
            return -1;
        if (length >= size && memcmp(word, other, (size_t)size) == 0) index += stride, stride *= 2;
        else stride /= 2;
    }
    return index;
}

/* `siblings[d]` is where the search at depth d stopped for the words before. As they are sorted, it never goes back. */
static int follow_words(const Tree *tree, PyObject *words, Py_ssize_t start, Ints *passed, Ints *siblings,
                        PyObject *overrun) {
    int32_t newest = 0;
    for (Py_ssize_t index = 0, total = PyTuple_Size(words); index < total; index++) {
        char *word;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(words, index), &word, &size) < 0) return -1;
        int32_t node = 0;
        size_t depth = 0;
        for (; start + (Py_ssize_t)depth < size && node >= 0; depth++) {
            if (depth == siblings->size) {
                if (!ints_extend(siblings, 1)) return PyErr_NoMemory(), -1;
                siblings->items[depth] = 0;
            }
            if (siblings->items[depth] <= node) siblings->items[depth] = node + 1;
            node = find_child(tree, node, &siblings->items[depth], word[start + depth]);
            if (node > newest) {
                newest = node;
                if (append_tokens(tree, node, node + 1, passed) < 0) node = DAMAGED;
            }
        }
        if (node == DAMAGED) return damaged_tree(), -1;
        if (node < 0 && (index = last_alike(words, index, total, word, start + (Py_ssize_t)depth)) < 0) return -1;
        if (node >= 0 && tree->nodes[node].past > node + 1 && append_new(overrun, Py_BuildValue("ni", index, node)) < 0)
            return -1;
    }
    return 0;
}

KERNEL_FUNCTION(kernel_descend) {
    Tree tree;
    if (expect_arguments(count, 4) < 0) return NULL;
    if (!PyTuple_Check(args[2])) return PyErr_Format(PyExc_TypeError, "the words must be a tuple");
    Py_ssize_t start = PyLong_AsSsize_t(args[3]);
    if (start < 0) return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "the start is negative");
    if (tree_open(&tree, args[0], args[1]) < 0) return NULL;
    Ints passed = {0}, siblings = {0};
    PyObject *overrun = PyList_New(0), *result = NULL;
    if (overrun && follow_words(&tree, args[2], start, &passed, &siblings, overrun) == 0)
        result = Py_BuildValue("NO", ints_slice(&passed, 0, passed.size), overrun);
    Py_XDECREF(overrun);
    free(passed.items);
    free(siblings.items);
    tree_close(&tree);
    return result;
}

KERNEL_FUNCTION(kernel_suffixes_below) {
    Tree tree;
    if (expect_arguments(count, 3) < 0) return NULL;
    long node = PyLong_AsLong(args[2]);
    if (PyErr_Occurred() || tree_open(&tree, args[0], args[1]) < 0) return NULL;
    Ints pairs = {0};
    int whole = node >= 0 && node < tree.size &&
                append_suffixes(&tree, node + 1, tree.nodes[node].past, DEPTH(tree.nodes[node]), &pairs) == 0;
    PyObject *result = whole ? ints_slice(&pairs, 0, pairs.size) : damaged_tree();
    free(pairs.items);
    tree_close(&tree);
    return result;
}
