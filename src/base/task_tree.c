#include "base/task_tree.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdatomic.h>

/* A test defines this to count the uses of shared cache lines, and to stop workers at them. */
#ifndef BEFORE_SHARED_LINE
#define BEFORE_SHARED_LINE(address) (void)0
#endif

enum {
    /* A worker claims one in this many of a range's remaining tasks, so a core that is up to this
     * many times slower delays no other. */
    CLAIM_SHARE = 6,
    FAN_BITS = 3,
    FAN = 1 << FAN_BITS, /* a node's children */
    ALL_CHILDREN = (1 << FAN) - 1,
    MAX_LEVELS = 4,
    /* A node's word holds, from these bits up: a mark for each child whose tasks are all claimed,
     * one for each whose tasks are all done, and the number of the loop that they are about. */
    CLAIMED = 0,
    DONE = FAN,
    LOOP_NUMBER = 2 * FAN,
};

typedef struct {
    /* The next task to claim, counted through all loops. Whatever an earlier loop left here is at
     * or below the range's start, and what a later one writes is past its end. */
    _Atomic uint64_t next;
    atomic_int done; /* tasks that have returned, if several workers share the range */
    char padding[CACHE_LINE];
} range;

typedef struct {
    _Atomic uint64_t word;
    char padding[CACHE_LINE];
} node;

struct task_tree {
    node *levels[MAX_LEVELS]; /* the children of level 0 are the ranges */
    char padding[CACHE_LINE];
    range ranges[];
};

/* How many children the nodes of a level have in all. */
static int children_at(int workers, int level) { return ((workers - 1) >> FAN_BITS * level) + 1; }

/* A loop uses only as much of the tree as its workers need. */
static int root_level(const task_loop *loop) {
    int level = 0;
    while (children_at(loop->workers, level) > FAN) level++;
    return level;
}

task_tree *task_tree_open(int workers, bough_error *error) {
    if (children_at(workers, MAX_LEVELS) > 1) {
        FAIL(error, BOUGH_INVALID, "%d threads are too many", workers);
        return NULL;
    }
    size_t bytes = sizeof(task_tree) + (size_t)workers * sizeof(range);
    for (int level = 0; level < MAX_LEVELS; level++)
        bytes += (size_t)children_at(workers, level + 1) * sizeof(node);
    task_tree *tree = memory_array(1, bytes, error);
    if (!tree) return NULL;
    tree->levels[0] = (node *)(tree->ranges + workers);
    for (int level = 1; level < MAX_LEVELS; level++)
        tree->levels[level] = tree->levels[level - 1] + children_at(workers, level);
    return tree;
}

/* One kind of marks in a node's word. Children that the loop does not use count as marked. */
static unsigned marks_in(uint64_t word, int kind, const task_loop *loop, int level, int index) {
    if (word >> LOOP_NUMBER > loop->number) return ALL_CHILDREN;
    unsigned marks = word >> LOOP_NUMBER == loop->number ? (unsigned)(word >> kind) : 0;
    int used = MIN(children_at(loop->workers, level) - index * FAN, FAN);
    return (marks | (unsigned)ALL_CHILDREN << used) & ALL_CHILDREN;
}

static unsigned read_marks(task_tree *tree, int kind, const task_loop *loop, int level, int index) {
    _Atomic uint64_t *word = &tree->levels[level][index].word;
    BEFORE_SHARED_LINE(word);
    return marks_in(atomic_load_explicit(word, memory_order_acquire), kind, loop, level, index);
}

/* Marks a range. Whoever sets a node's last mark goes on to mark that node in its parent. */
static void mark(task_tree *tree, int kind, const task_loop *loop, int child) {
    for (int level = 0, root = root_level(loop); level <= root; level++, child /= FAN) {
        _Atomic uint64_t *word = &tree->levels[level][child / FAN].word;
        BEFORE_SHARED_LINE(word);
        /* A guess in place of a load, which would fetch the line once to read and again to write.
         */
        uint64_t fresh = loop->number << LOOP_NUMBER, old = fresh, marked;
        do {
            marked = MAX(old, fresh) | (uint64_t)1 << (kind + child % FAN);
        } while (!atomic_compare_exchange_weak(word, &old, marked));
        if (marks_in(marked, kind, loop, level, child / FAN) != ALL_CHILDREN) return;
    }
}

/* A claim stalls the core until its stores are done, so a worker claims many tasks at once while
 * many are left. The loop cannot end between a claim and the report of it below. */
static void run_range(task_tree *tree, const task_loop *loop, int index, int worker) {
    range *tasks = &tree->ranges[index];
    uint64_t count = (uint64_t)loop->count, workers = (uint64_t)loop->workers;
    uint64_t start = loop->tasks_before + count * (uint64_t)index / workers;
    uint64_t end = loop->tasks_before + count * (uint64_t)(index + 1) / workers;
    int size = (int)(end - start), ran = 0;
    BEFORE_SHARED_LINE(tasks);
    for (uint64_t next; (next = atomic_load_explicit(&tasks->next, memory_order_relaxed)) < end;) {
        uint64_t first = MAX(next, start), stop = first + DIVIDE_UP(end - first, CLAIM_SHARE);
        if (!atomic_compare_exchange_weak_explicit(&tasks->next, &next, stop, memory_order_relaxed,
                                                   memory_order_relaxed))
            continue;
        if (stop == end) mark(tree, CLAIMED, loop, index);
        for (uint64_t each = first; each < stop; each++)
            loop->task(loop->context, (int)(each - loop->tasks_before), worker);
        ran += (int)(stop - first);
    }
    if (ran < size) {
        if (!ran || atomic_fetch_add(&tasks->done, ran) + ran < size) return;
        atomic_store_explicit(&tasks->done, 0, memory_order_relaxed);
    }
    mark(tree, DONE, loop, index);
}

/* Runs what is unclaimed below a node. Each worker starts at the child that its own number names,
 * which leads it to its own range first, then to its neighbours', and spreads the thieves. */
static void run_below(task_tree *tree, const task_loop *loop, int level, int index, int worker) {
    int own = worker >> FAN_BITS * level;
    unsigned skipped = own / FAN == index ? 0 : read_marks(tree, CLAIMED, loop, level, index);
    for (int turn = own; skipped != ALL_CHILDREN; turn++) {
        int child = turn % FAN;
        if (skipped >> child & 1) continue;
        if (level == 0)
            run_range(tree, loop, index * FAN + child, worker);
        else
            run_below(tree, loop, level - 1, index * FAN + child, worker);
        skipped |= 1U << child | read_marks(tree, CLAIMED, loop, level, index);
    }
}

void task_tree_work(task_tree *tree, const task_loop *loop, int worker) {
    run_below(tree, loop, root_level(loop), 0, worker);
}

bool task_tree_done(task_tree *tree, const task_loop *loop) {
    return read_marks(tree, DONE, loop, root_level(loop), 0) == ALL_CHILDREN;
}
