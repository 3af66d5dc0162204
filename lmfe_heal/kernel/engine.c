/* The engine's two loops. engine_twin.py defines them. Every function here gives a new reference. */
#include "kernel.h"

static PyObject *not_a(const char *what) { return PyErr_Format(PyExc_TypeError, "expected %s", what); }

static int is_pair(PyObject *object) { return PyTuple_Check(object) && PyTuple_Size(object) == 2; }

static int is_set(PyObject *owner, PyObject *name) {
    PyObject *flag = PyObject_GetAttr(owner, name);
    int truth = flag ? PyObject_IsTrue(flag) : -1;
    Py_XDECREF(flag);
    return truth;
}

/* One call from Python. Most find all that they need in the tables, and never begin a job. */
typedef struct {
    PyObject *tables;
    PyObject *running, *outer_job; /* owned, once a job has been begun */
    int may_work;
} Call;

/* Calls a method that works something out, under the parser's limits. */
static PyObject *work(Call *call, PyObject *owner, PyObject *method, PyObject *first, PyObject *second) {
    if (!call->may_work) {
        PyObject *job = PyObject_CallMethodObjArgs(call->tables, names.new_job, NULL);
        if (job && job != Py_None && (call->running = PyObject_GetAttr(call->tables, names.running)))
            call->outer_job = PyObject_GetAttr(call->running, names.job);
        call->may_work = job == Py_None || (call->outer_job && PyObject_SetAttr(call->running, names.job, job) == 0);
        Py_XDECREF(job);
        if (!call->may_work) return NULL;
    }
    return PyObject_CallMethodObjArgs(owner, method, first, second, NULL);
}

/* Ends the job, if there is one, and passes a result on. */
static PyObject *finish(Call *call, PyObject *result) {
    if (call->outer_job) {
        PyObject *kind, *error, *traceback;
        PyErr_Fetch(&kind, &error, &traceback);
        if (PyObject_SetAttr(call->running, names.job, call->outer_job) < 0) Py_CLEAR(result);
        if (kind) PyErr_Restore(kind, error, traceback);
    }
    Py_XDECREF(call->outer_job);
    Py_XDECREF(call->running);
    return result;
}

/* The entry of the dict `owner.name` for a key, or False if it has none or is None. */
static PyObject *entry(PyObject *owner, PyObject *name, PyObject *key) {
    PyObject *table = key ? PyObject_GetAttr(owner, name) : NULL;
    PyObject *found = !table || table == Py_None ? NULL
                      : PyDict_Check(table)      ? PyDict_GetItemWithError(table, key)
                                                 : not_a("a dict");
    found = found ? Py_NewRef(found) : PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
    Py_XDECREF(table);
    return found;
}

/* Whether a look-up found nothing. It then lets go of the answer, for the next try to take its place. */
static int missed(PyObject *found) { return found == Py_False && (Py_DECREF(found), 1); }

/* What a table has for a lexer state or a frame and a question, or else what the tables' `method` answers. */
static PyObject *ask(Call *call, PyObject *table, PyObject *method, PyObject *asked, PyObject *question) {
    PyObject *key = question ? PyTuple_Pack(2, asked, question) : NULL, *found = entry(call->tables, table, key);
    Py_XDECREF(key);
    return missed(found) ? work(call, call->tables, method, asked, question) : found;
}

/* Where a DFA's row leads: a state or None, or False if that is still to be worked out. */
static PyObject *target_of(PyObject *targets, uint8_t byte_class) {
    if (PyTuple_Check(targets)) return Py_XNewRef(PyTuple_GetItem(targets, byte_class));
    if (!PyDict_Check(targets)) Py_RETURN_FALSE;
    PyObject *key = PyLong_FromLong(byte_class), *found = key ? PyDict_GetItemWithError(targets, key) : NULL;
    Py_XDECREF(key);
    return found ? Py_NewRef(found) : PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
}

/* Runs a DFA from `*offset` for as long as it stays in one state, and moves `*offset` past what it read.
   Gives the state that it is then in, None if a byte is rejected, True if the lexeme ends, or else False. */
static PyObject *run_state(PyObject *state, PyObject *row, const uint8_t *data, Py_ssize_t size, Py_ssize_t *offset) {
    const uint8_t *classes = byte_table(PyTuple_GetItem(row, 0)), *follows = NULL;
    PyObject *followers = classes ? PyObject_GetAttr(state, names.followers) : NULL, *result = NULL;
    if (followers && (followers == Py_None || (follows = byte_table(followers)))) {
        int looping = -1; /* the class that was last seen to lead back to this state */
        for (result = Py_NewRef(state); result == state && *offset < size; ++*offset) {
            uint8_t byte = data[*offset];
            if (classes[byte] != looping) {
                Py_DECREF(result);
                result = target_of(PyTuple_GetItem(row, 1), looping = classes[byte]);
            }
            if (result && follows && follows[byte]) {
                PyObject *verdict = result == Py_None ? Py_True : Py_False;
                Py_DECREF(result);
                result = Py_NewRef(verdict);
                break;
            }
        }
    }
    Py_XDECREF(followers);
    return result;
}

/* As `run_state`, from state to state. A final state has no row, so only one that has none is asked. */
static PyObject *run_dfa(PyObject **state, const uint8_t *data, Py_ssize_t size, Py_ssize_t *offset) {
    for (;;) {
        PyObject *row = PyObject_GetAttr(*state, names.known_row), *next;
        if (!row) return NULL;
        if (is_pair(row)) {
            next = run_state(*state, row, data, size, offset);
        } else {
            int is_final = is_set(*state, names.is_final);
            next = is_final < 0 ? NULL : Py_NewRef(is_final ? Py_True : *offset < size ? Py_False : *state);
        }
        Py_DECREF(row);
        if (!next || next == *state || next == Py_None || PyBool_Check(next)) return next;
        Py_DECREF(*state);
        *state = next;
    }
}

/* As `LexerState.read`, but where the lexeme ends it gives True, sets `*label`, and moves `*offset` there. */
static PyObject *read_lexeme(Call *call, PyObject *lexer, const uint8_t *data, Py_ssize_t size, Py_ssize_t *offset,
                             PyObject **label) {
    Py_ssize_t read = *offset;
    PyObject *state = Py_NewRef(lexer), *found = run_dfa(&state, data, size, &read);
    if (found == Py_True) {
        *offset = read;
        if (!(*label = PyObject_GetAttr(state, names.label))) Py_CLEAR(found);
    }
    Py_DECREF(state);
    if (!missed(found)) return found;
    PyObject *rest = PyBytes_FromStringAndSize((const char *)data + *offset, size - *offset);
    found = ask(call, names.reads, names.read, lexer, rest);
    Py_XDECREF(rest);
    if (!found || !is_pair(found)) return found == Py_True ? (Py_DECREF(found), not_a("a lexer state")) : found;
    Py_ssize_t left = PyBytes_Size(PyTuple_GetItem(found, 1));
    if (0 <= left && left <= size - *offset) {
        *offset = size - left;
        *label = Py_NewRef(PyTuple_GetItem(found, 0));
    }
    Py_DECREF(found);
    return *label ? Py_NewRef(Py_True) : not_a("the bytes that are left");
}

/* Hands a label to the top frame of `*stack`, and gives the next lexer state, or False. */
static PyObject *make_move(Call *call, PyObject **stack, PyObject *label) {
    if (!is_pair(*stack)) return not_a("a frame to take the label");
    PyObject *frame = PyTuple_GetItem(*stack, 0), *lexer = entry(frame, names.known_moves, label);
    if (!missed(lexer)) return lexer;
    PyObject *move = ask(call, names.moves, names.move, frame, label);
    if (!move) return NULL;
    PyObject *frames = is_pair(move) ? PyTuple_GetItem(move, 1) : Py_None;
    if (PyTuple_Check(frames)) {
        int stays = PyTuple_Size(frames) && PyTuple_GetItem(frames, 0) == frame;
        PyObject *top = Py_NewRef(stays ? *stack : PyTuple_GetItem(*stack, 1));
        for (Py_ssize_t i = stays; top && i < PyTuple_Size(frames); i++) {
            PyObject *below = top;
            top = PyTuple_Pack(2, PyTuple_GetItem(frames, i), below);
            Py_DECREF(below);
        }
        lexer = top ? Py_NewRef(PyTuple_GetItem(move, 0)) : NULL;
        Py_DECREF(*stack);
        *stack = top ? top : Py_NewRef(Py_None);
    } else {
        lexer = Py_NewRef(Py_False);
    }
    Py_DECREF(move);
    return lexer;
}

static PyObject *state_like(PyObject *state, PyObject *lexer, PyObject *stack) {
    if (lexer == PyTuple_GetItem(state, 0) && stack == PyTuple_GetItem(state, 1)) return Py_NewRef(state);
    PyObject *made = PyType_GenericAlloc(Py_TYPE(state), 2);
    if (made && (PyTuple_SetItem(made, 0, Py_NewRef(lexer)) < 0 || PyTuple_SetItem(made, 1, Py_NewRef(stack)) < 0))
        Py_CLEAR(made);
    return made;
}

static PyObject *feed(PyObject *tables, PyObject *state, const char *data, Py_ssize_t size) {
    Call call = {tables};
    PyObject *found = Py_NewRef(PyTuple_GetItem(state, 0)), *stack = Py_NewRef(PyTuple_GetItem(state, 1));
    for (Py_ssize_t offset = 0, moves = 1; found && found != Py_False; moves++) {
        PyObject *lexer = found, *label = NULL;
        found = read_lexeme(&call, lexer, (const uint8_t *)data, size, &offset, &label);
        Py_DECREF(lexer);
        if (!label) break;
        Py_DECREF(found);
        found = moves % 1024 == 0 && PyErr_CheckSignals() < 0 ? NULL : make_move(&call, &stack, label);
        Py_DECREF(label);
    }
    PyObject *result = !found                                   ? NULL
                       : found == Py_None || found == Py_False ? Py_NewRef(found)
                       : PyList_Check(found)                    ? Py_NewRef(Py_False)
                                                                : state_like(state, found, stack);
    Py_XDECREF(found);
    Py_DECREF(stack);
    return finish(&call, result);
}

KERNEL_FUNCTION(kernel_feed) {
    char *data;
    Py_ssize_t size;
    if (expect_arguments(count, 3) < 0 || PyBytes_AsStringAndSize(args[2], &data, &size) < 0) return NULL;
    return is_pair(args[1]) ? feed(args[0], args[1], data, size) : not_a("a state");
}

KERNEL_FUNCTION(kernel_advance) {
    if (expect_arguments(count, 3) < 0) return NULL;
    if (!is_pair(args[1]) || !PyLong_CheckExact(args[2])) Py_RETURN_FALSE;
    int overflow;
    long token = PyLong_AsLongAndOverflow(args[2], &overflow);
    PyObject *text = PyObject_GetAttr(args[0], names.text), *result = NULL;
    PyObject *offsets = text ? PyObject_GetAttr(args[0], names.offsets) : NULL;
    PyObject *tables = offsets ? PyObject_GetAttr(args[0], names.tables) : NULL;
    char *pieces, *bounds;
    Py_ssize_t size, bounds_size;
    if (tables && PyBytes_AsStringAndSize(text, &pieces, &size) == 0 &&
        PyBytes_AsStringAndSize(offsets, &bounds, &bounds_size) == 0) {
        int32_t ends[2] = {0, 0};
        if (token >= 0 && token < bounds_size / 4 - 1) memcpy(ends, bounds + 4 * token, sizeof ends);
        int is_text = 0 <= ends[0] && ends[0] < ends[1] && ends[1] <= size;
        result = is_text ? feed(tables, args[1], pieces + ends[0], ends[1] - ends[0]) : Py_NewRef(Py_False);
    }
    Py_XDECREF(text);
    Py_XDECREF(offsets);
    Py_XDECREF(tables);
    return result;
}

/* The split that is kept under a key, which this lets go of. */
static PyObject *known_split(PyObject *masks, PyObject *key) {
    PyObject *split = entry(masks, names.common, key);
    if (missed(split)) split = entry(masks, names.own, key);
    Py_XDECREF(key);
    return split;
}

static PyObject *look_ahead(Call *call, PyObject *masks, PyObject *frame, PyObject *exits) {
    PyObject *signature = PyObject_GetAttr(frame, names.signature);
    if (!signature) return NULL;
    PyObject *split = signature == Py_None ? Py_NewRef(Py_False) : known_split(masks, PyTuple_Pack(2, signature, exits));
    Py_DECREF(signature);
    if (!missed(split)) return split;
    PyObject *key = PyTuple_Pack(2, frame, exits);
    split = entry(masks, names.own, key);
    Py_XDECREF(key);
    return missed(split) ? work(call, masks, names.look_ahead, frame, exits) : split;
}

KERNEL_FUNCTION(kernel_allowed) {
    if (expect_arguments(count, 2) < 0) return NULL;
    if (!is_pair(args[1])) Py_RETURN_FALSE;
    PyObject *masks = args[0], *lexer = PyTuple_GetItem(args[1], 0), *stack = PyTuple_GetItem(args[1], 1);
    PyObject *tables = PyObject_GetAttr(masks, names.tables), *tokens = NULL;
    PyObject *key = tables ? PyObject_GetAttr(lexer, names.signature) : NULL;
    Call call = {tables};
    if (key == Py_None) Py_DECREF(key), key = Py_NewRef(lexer);
    PyObject *split = known_split(masks, key);
    if (missed(split)) split = work(&call, masks, names.split, lexer, NULL);
    int goes_on = 1;
    while (split && goes_on > 0) {
        PyObject *last = split, *before = tokens, *inside = is_pair(last) ? PyTuple_GetItem(last, 0) : not_a("a split");
        tokens = inside && before ? PySequence_Concat(before, inside) : Py_XNewRef(inside);
        Py_XDECREF(before);
        goes_on = tokens ? PyObject_IsTrue(PyTuple_GetItem(last, 1)) : -1;
        split = goes_on <= 0     ? NULL
                : is_pair(stack) ? look_ahead(&call, masks, PyTuple_GetItem(stack, 0), PyTuple_GetItem(last, 1))
                                 : not_a("a frame to take the exits");
        if (split) stack = PyTuple_GetItem(stack, 1);
        Py_DECREF(last);
    }
    if (goes_on) Py_CLEAR(tokens);
    Py_XDECREF(tables);
    return finish(&call, tokens);
}
