/* Running an automaton over a whole tree. Its states are Python objects, each asked once for its row. */
#include "kernel.h"

#define REJECTED (-1)
#define UNKNOWN (-2)
#define FAILED (-3)
#define NODES_BEFORE_RELEASE 40000 /* taking the GIL back can be slow, so only a long quiet run gives it up */

typedef struct {
    int32_t moves[256]; /* the next state's number, REJECTED or UNKNOWN */
    uint8_t followers[256];
    int32_t counts, may_end, reported; /* `reported` is its index in the result's list of states, or -1 */
    PyObject *object, *row; /* owned; the row is NULL until a byte is read here */
} State;

typedef struct {
    int32_t state, count, node;
} Place;

typedef struct {
    int32_t state, count, parent, head, suffixes; /* the last two are where its part of those arrays begins */
} Exit;

typedef struct {
    Tree tree;
    State *states;
    int32_t state_count, state_capacity;
    PyObject *numbers; /* a dict from state to number */
    int32_t deepest_exit;
    PyThreadState *released;
    Ints path, inside, closers, ends, reported, exits, heads, suffixes;
} Walk;

static int describe(State *state, PyObject *object) {
    PyObject *counts = PyObject_GetAttr(object, names.counts);
    state->counts = counts ? PyObject_IsTrue(counts) : -1;
    Py_XDECREF(counts);
    PyObject *followers = state->counts < 0 ? NULL : PyObject_GetAttr(object, names.followers);
    if (!followers) return -1;
    state->may_end = followers != Py_None;
    const uint8_t *table = state->may_end ? byte_table(followers) : NULL;
    if (table) memcpy(state->followers, table, 256);
    Py_DECREF(followers);
    for (int byte = 0; byte < 256; byte++) state->moves[byte] = UNKNOWN;
    state->reported = -1;
    state->row = NULL;
    return state->may_end && !table ? -1 : 0;
}

static int32_t number_of(Walk *walk, PyObject *object) {
    if (object == Py_None) return REJECTED;
    PyObject *number = PyDict_GetItemWithError(walk->numbers, object);
    if (number) return (int32_t)PyLong_AsLong(number);
    if (PyErr_Occurred()) return FAILED;
    if (walk->state_count == walk->state_capacity) {
        State *states = realloc(walk->states, (2 * (size_t)walk->state_capacity + 8) * sizeof *states);
        if (!states) return PyErr_NoMemory(), FAILED;
        walk->states = states;
        walk->state_capacity = 2 * walk->state_capacity + 8;
    }
    number = PyLong_FromLong(walk->state_count);
    int status = number ? PyDict_SetItem(walk->numbers, object, number) : -1;
    Py_XDECREF(number);
    if (status < 0 || describe(&walk->states[walk->state_count], object) < 0) return FAILED;
    walk->states[walk->state_count].object = Py_NewRef(object);
    return walk->state_count++;
}

static void hold_gil(Walk *walk) {
    if (walk->released) PyEval_RestoreThread(walk->released);
    walk->released = NULL;
}

/* Looks up where `byte` leads, and notes the answer for all bytes of its class. */
static int32_t learn_move(Walk *walk, int32_t from, uint8_t byte) {
    hold_gil(walk);
    State *state = &walk->states[from];
    if (!state->row && !(state->row = PyObject_CallMethodObjArgs(state->object, names.row, NULL))) return FAILED;
    PyObject *row = state->row, *table, *targets;
    if (!PyTuple_Check(row)) PyErr_SetString(PyExc_TypeError, "a row must be a tuple");
    const uint8_t *classes =
        PyTuple_Check(row) && PyArg_UnpackTuple(row, "row", 2, 2, &table, &targets) ? byte_table(table) : NULL;
    PyObject *index = classes ? PyLong_FromLong(classes[byte]) : NULL;
    PyObject *target = index ? PyObject_GetItem(targets, index) : NULL;
    Py_XDECREF(index);
    int32_t to = target ? number_of(walk, target) : FAILED;
    if (to != FAILED) {
        int32_t *moves = walk->states[from].moves;
        uint8_t learnt = classes[byte];
        for (int other = 0; other < 256; other++) moves[other] = classes[other] == learnt ? to : moves[other];
    }
    Py_XDECREF(target);
    return to;
}

static int note_exit(Walk *walk, const Place *path, int32_t depth, int32_t node) {
    const size_t width = sizeof(Exit) / 4;
    const Exit *last = walk->exits.size ? (Exit *)(walk->exits.items + walk->exits.size - width) : NULL;
    if (!last || last->parent != path[depth].node) {
        Exit exit = {path[depth].state, path[depth].count, path[depth].node, walk->heads.size, walk->suffixes.size};
        int32_t *room = ints_extend(&walk->exits, width), *head = ints_extend(&walk->heads, depth);
        if (!room || !head) return -1;
        memcpy(room, &exit, sizeof exit);
        for (int32_t i = 0; i < depth; i++) head[i] = BYTE(walk->tree.nodes[path[i + 1].node]);
    }
    /* A token leaves at most once after each of its bytes, so a damaged tree can't fill the memory. */
    walk->deepest_exit = Py_MAX(walk->deepest_exit, depth);
    if (walk->suffixes.size / 2 > (uint64_t)walk->tree.token_count * walk->deepest_exit) return -1;
    return append_suffixes(&walk->tree, node, walk->tree.nodes[node].past, depth, &walk->suffixes);
}

static int note_closers(Walk *walk, int32_t node) {
    if (walk->closers.size / 2 > (size_t)walk->tree.token_count) return -1;
    return append_suffixes(&walk->tree, node, node + 1, 0, &walk->closers);
}

static int note_ends(Walk *walk, Place place) {
    int64_t own = (int64_t)walk->tree.nodes[place.node + 1].first - walk->tree.nodes[place.node].first;
    if (own + (int64_t)walk->ends.size / 2 > walk->tree.token_count) return -1;
    State *state = &walk->states[place.state];
    if (state->reported < 0) {
        int32_t *room = ints_extend(&walk->reported, 1);
        if (!room) return -1;
        *room = place.state;
        state->reported = (int32_t)walk->reported.size - 1;
    }
    for (int32_t *pair; own > 0 && (pair = ints_extend(&walk->ends, 2)); own--) {
        pair[0] = state->reported;
        pair[1] = place.count;
    }
    return 0;
}

/* Returns -1 with no exception set for a damaged tree, or for want of memory. */
static int run(Walk *walk, int counted) {
    const volatile Node *nodes = walk->tree.nodes;
    const int32_t size = walk->tree.size;
    const State *states = walk->states;
    int32_t node = 1, accepted_from = 1, deepest = 0, room = 64, quiet = 0;
    Place *path = (Place *)ints_extend(&walk->path, 3 * room);
    if (!path) return -1;
    path[0] = (Place){0, 0, 0};
    while (node < size) {
        const Node here = {.edge = nodes[node].edge};
        int32_t depth = DEPTH(here), byte = BYTE(here);
        if ((uint32_t)(depth - 1) > (uint32_t)deepest) return -1;
        if (depth == room) {
            if (!ints_extend(&walk->path, 3 * (size_t)room)) return -1;
            path = (Place *)walk->path.items;
            room *= 2;
        }
        if (++quiet == NODES_BEFORE_RELEASE) walk->released = PyEval_SaveThread();
        const Place *parent = &path[depth - 1];
        const State *state = &states[parent->state];
        if (state->may_end && state->followers[byte] && depth > 1 && note_exit(walk, path, depth - 1, node) < 0)
            return -1;
        int32_t to = state->moves[byte];
        if (to == UNKNOWN) {
            if ((to = learn_move(walk, parent->state, byte)) == FAILED) return -1;
            states = walk->states;
            quiet = 0;
        }
        if (to == REJECTED) {
            /* Accepted nodes come in runs, and a run's tokens are one range. */
            if (accepted_from < node && append_tokens(&walk->tree, accepted_from, node, &walk->inside) < 0) return -1;
            int32_t past = nodes[node].past;
            if (past <= node || past > size) return -1;
            accepted_from = node = past;
            deepest = depth - 1;
            continue;
        }
        path[depth] = (Place){to, parent->count + states[to].counts, node};
        if (states[to].may_end && note_closers(walk, node) < 0) return -1;
        if (counted && note_ends(walk, path[depth]) < 0) return -1;
        deepest = depth;
        node++;
    }
    return append_tokens(&walk->tree, accepted_from, size, &walk->inside);
}

static PyObject *exit_list(const Walk *walk) {
    const Exit *exits = (const Exit *)walk->exits.items;
    size_t total = walk->exits.size * 4 / sizeof(Exit);
    PyObject *list = PyList_New(total);
    for (size_t i = 0; list && i < total; i++) {
        size_t head_end = i + 1 < total ? (size_t)exits[i + 1].head : walk->heads.size;
        size_t suffixes_end = i + 1 < total ? (size_t)exits[i + 1].suffixes : walk->suffixes.size;
        PyObject *head = PyBytes_FromStringAndSize(NULL, head_end - exits[i].head);
        for (size_t j = exits[i].head; head && j < head_end; j++)
            PyBytes_AsString(head)[j - exits[i].head] = (char)walk->heads.items[j];
        PyObject *item = Py_BuildValue("OiNN", walk->states[exits[i].state].object, exits[i].count, head,
                                       ints_slice(&walk->suffixes, exits[i].suffixes, suffixes_end));
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *state_list(const Walk *walk) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < walk->reported.size; i++)
        if (PyList_Append(list, walk->states[walk->reported.items[i]].object) < 0) Py_CLEAR(list);
    return list;
}

KERNEL_FUNCTION(kernel_walk) {
    Walk walk = {0};
    if (expect_arguments(count, 4) < 0) return NULL;
    if (args[2] == Py_None) return PyErr_Format(PyExc_TypeError, "the start must be a state");
    int counted = PyObject_IsTrue(args[3]);
    if (counted < 0 || tree_open(&walk.tree, args[0], args[1]) < 0) return NULL;
    walk.numbers = PyDict_New();
    int status = walk.numbers && number_of(&walk, args[2]) == 0 ? run(&walk, counted) : -1;
    hold_gil(&walk);
    Ints *arrays[] = {&walk.path,     &walk.inside, &walk.closers, &walk.ends,
                      &walk.reported, &walk.exits,  &walk.heads,   &walk.suffixes};
    const size_t array_count = sizeof arrays / sizeof *arrays;
    for (size_t i = 0; i < array_count; i++)
        if (arrays[i]->failed) status = (PyErr_NoMemory(), -1);
    PyObject *result = NULL;
    if (status == 0)
        result = Py_BuildValue("NNNNN", ints_slice(&walk.inside, 0, walk.inside.size),
                               ints_slice(&walk.closers, 0, walk.closers.size), exit_list(&walk), state_list(&walk),
                               ints_slice(&walk.ends, 0, walk.ends.size));
    else if (!PyErr_Occurred())
        damaged_tree();
    for (size_t i = 0; i < array_count; i++) free(arrays[i]->items);
    for (int32_t i = 0; i < walk.state_count; i++) {
        Py_DECREF(walk.states[i].object);
        Py_XDECREF(walk.states[i].row);
    }
    free(walk.states);
    Py_XDECREF(walk.numbers);
    tree_close(&walk.tree);
    return result;
}
