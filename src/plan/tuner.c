#include "plan/tuner.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "plan/batch.h"

#include <math.h>

enum {
    /* A smaller matmul, by bytes times rows, is over too soon to be timed. */
    LEAST_WORK = 512 << 10,
    LEAST_PAIRS = 6,
    WINNING_PAIRS = 12,
    MOST_PAIRS = 64,
    OPEN_PAIRS = 8,      /* shapes that wait for their second run */
    MOST_SWEEPS = 3,     /* in a row, if each finds something better */
    REST_LOOPS = 100000, /* matmuls between searches, which notice if the machine has changed */
    MOST_VALUES = 8,
};

/* Gains are logarithms of a ratio of times. A larger one is most likely an interruption. */
static const double LARGEST_GAIN = 0.25, LEAST_GAIN = 0.005;

static const matmul_setting USUAL = {{[KNOB_PREFETCH] = 8192,
                                      [KNOB_STREAMS] = 1,
                                      [KNOB_SLICE] = 256,
                                      [KNOB_TILE] = 32,
                                      [KNOB_BAND] = 8,
                                      [KNOB_QUARTERS] = 4}};

static const struct {
    int count, values[MOST_VALUES];
} CHOICES[KNOB_COUNT] = {
    [KNOB_PREFETCH] = {7, {0, 1024, 2048, 4096, 8192, 16384, 32768}},
    [KNOB_STREAMS] = {3, {1, 2, MAX_STREAMS}},
    [KNOB_SLICE] = {4, {64, 256, 1024, 4096}},
    [KNOB_TILE] = {3, {16, 24, 32}},
    [KNOB_BAND] = {4, {2, 4, 8, 32}},
    [KNOB_QUARTERS] = {4, {1, 2, 3, 4}},
};

/* The most rows in each class. The last has several tiles. */
static const int ROW_CLASSES[] = {1, 8, 32, MAX_BATCH_ROWS};
enum { CLASSES = COUNT_OF(ROW_CLASSES), SEARCHES = TYPE_COUNT * 2 * CLASSES };

/* The first run of a pair. */
typedef struct {
    matmul_shape shape; /* no rows: the slot is free */
    bool challenges;
    double seconds;
} half_pair;

/* The search for one class of matmuls. A sweep tries each move in turn on the best setting. */
typedef struct {
    bool known, seen; /* has a choice; has run since tuner_is_searching */
    matmul_setting best, challenger;
    int move; /* the next to try */
    int sweeps;
    bool improved, in_contest;
    int resting; /* matmuls until the next search */
    int pairs;
    double gains, squared_gains;
    half_pair open[OPEN_PAIRS];
} search;

struct tuner {
    int threads;
    uint64_t random;
    bool scrambled, stopped;
    search searches[SEARCHES];
};

tuner *tuner_open(int threads, bough_error *error) {
    tuner *self = NEW(tuner, error);
    if (self) self->threads = threads;
    return self;
}

void tuner_close(tuner *self) { free(self); }

static uint32_t next_random(tuner *self) {
    self->random = self->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(self->random >> 33);
}

static int class_of(int rows) {
    int class = 0;
    while (class < CLASSES - 1 && rows > ROW_CLASSES[class]) class ++;
    return class;
}

static int index_of(matmul_shape shape) {
    return ((int)shape.type * 2 + shape.routed) * CLASSES + class_of(shape.rows);
}

/* ---- Moves ---- */

/* Whether a knob can matter for this search. */
static bool applies(const tuner *self, int index, const matmul_setting *setting, knob which) {
    bool routed = index / CLASSES % 2, has_tiles = index % CLASSES == CLASSES - 1;
    switch (which) {
    case KNOB_SLICE: return setting->knobs[KNOB_STREAMS] > 1;
    case KNOB_TILE:
    case KNOB_BAND: return has_tiles && !routed;
    case KNOB_QUARTERS: return !has_tiles && self->threads >= 8;
    default: return true;
    }
}

/* Makes move number `move` on a setting, or returns false past the last. With few rows, the best
 * prefetch distance depends much on the streams, so the first moves are every pair of the two. */
static bool make_move(const tuner *self, int index, int move, matmul_setting *setting) {
    int distances = CHOICES[KNOB_PREFETCH].count;
    bool paired = index % CLASSES < CLASSES - 1;
    int pairs = paired ? distances * CHOICES[KNOB_STREAMS].count : 0;
    if (move < pairs) {
        setting->knobs[KNOB_PREFETCH] = CHOICES[KNOB_PREFETCH].values[move % distances];
        setting->knobs[KNOB_STREAMS] = CHOICES[KNOB_STREAMS].values[move / distances];
        return true;
    }
    move -= pairs;
    for (knob which = paired ? KNOB_SLICE : 0; which < KNOB_COUNT; move -= CHOICES[which++].count) {
        if (move >= CHOICES[which].count) continue;
        if (applies(self, index, setting, which))
            setting->knobs[which] = CHOICES[which].values[move];
        return true;
    }
    return false;
}

static void end_sweep(search *own) {
    own->move = 0;
    if (!own->improved || ++own->sweeps == MOST_SWEEPS) {
        own->sweeps = 0;
        own->resting = REST_LOOPS;
    }
    own->improved = false;
}

/* Starts a contest with the next move that changes something, unless the search is over. */
static void start_contest(tuner *self, int index) {
    search *own = &self->searches[index];
    while (!own->in_contest && !own->resting) {
        own->challenger = own->best;
        if (!make_move(self, index, own->move, &own->challenger))
            end_sweep(own);
        else if (memcmp(&own->challenger, &own->best, sizeof own->best) == 0)
            own->move++;
        else
            own->in_contest = true;
    }
    own->pairs = 0;
    own->gains = own->squared_gains = 0;
    memset(own->open, 0, sizeof own->open);
}

/* ---- Contests ---- */

static half_pair *find_open(search *own, matmul_shape shape) {
    for (half_pair *each = own->open; each < own->open + OPEN_PAIRS; each++)
        if (each->shape.rows == shape.rows && each->shape.bytes == shape.bytes) return each;
    return NULL;
}

static matmul_setting random_setting(tuner *self) {
    matmul_setting setting;
    for (knob which = 0; which < KNOB_COUNT; which++)
        setting.knobs[which] = CHOICES[which].values[next_random(self) % CHOICES[which].count];
    return setting;
}

matmul_trial tuner_begin(tuner *self, matmul_shape shape) {
    if (self->scrambled) return (matmul_trial){random_setting(self)};
    if (self->stopped || shape.bytes * (uint64_t)shape.rows < LEAST_WORK)
        return (matmul_trial){USUAL};
    int index = index_of(shape);
    search *own = &self->searches[index];
    if (!own->known) own->best = USUAL;
    own->known = own->seen = true;
    if (own->resting) own->resting--;
    if (!own->resting && !own->in_contest) start_contest(self, index);
    if (own->resting) return (matmul_trial){own->best};
    /* Which of the two goes first is random, so that no pattern of layers favours one. */
    const half_pair *first = find_open(own, shape);
    bool challenges = first ? !first->challenges : next_random(self) & 1;
    return (matmul_trial){challenges ? own->challenger : own->best, true, challenges, shape};
}

/* A sequential test: a clear loser is dropped early, and a winner needs three standard errors. */
static void judge(search *own) {
    if (own->pairs < LEAST_PAIRS) return;
    double mean = own->gains / own->pairs;
    double spread = sqrt(fmax(own->squared_gains / own->pairs - mean * mean, 0) / (own->pairs - 1));
    bool wins = own->pairs >= WINNING_PAIRS && mean > LEAST_GAIN && mean > 3 * spread;
    if (!wins && own->pairs < MOST_PAIRS && mean + spread > LEAST_GAIN) return;
    if (wins) {
        own->best = own->challenger;
        own->improved = true;
    }
    own->in_contest = false;
    own->move++;
}

void tuner_end(tuner *self, const matmul_trial *trial, double seconds) {
    if (!trial->timed || !(seconds > 0)) return;
    search *own = &self->searches[index_of(trial->shape)];
    half_pair *first = find_open(own, trial->shape);
    if (!first) {
        first = find_open(own, (matmul_shape){0});
        if (!first) first = &own->open[next_random(self) % OPEN_PAIRS];
        *first = (half_pair){trial->shape, trial->challenges, seconds};
        return;
    }
    double gain = log(trial->challenges ? first->seconds / seconds : seconds / first->seconds);
    gain = fmin(fmax(gain, -LARGEST_GAIN), LARGEST_GAIN);
    *first = (half_pair){0};
    own->pairs++;
    own->gains += gain;
    own->squared_gains += gain * gain;
    judge(own);
}

bool tuner_is_searching(tuner *self, int rows) {
    bool searching = false;
    for (int index = class_of(rows); index < SEARCHES; index += CLASSES) {
        search *own = &self->searches[index];
        searching |= own->seen && !own->resting;
        own->seen = false;
    }
    return searching;
}

void tuner_stop(tuner *self) { self->stopped = true; }

void tuner_scramble(tuner *self, uint64_t seed) {
    self->scrambled = true;
    self->random = seed;
}

/* ---- Keeping and showing the choices ---- */

/* A search is kept as its index, its next move or minus the rest that is left, and its best
 * setting. So many short runs search again as one long run does. */
enum { FIELDS = 2 + KNOB_COUNT, MOST_MOVES = MOST_VALUES * (MOST_VALUES + KNOB_COUNT) };

size_t tuner_save(const tuner *self, double numbers[MAX_TUNER_NUMBERS]) {
    size_t count = 0;
    for (int index = 0; index < SEARCHES && count + FIELDS <= MAX_TUNER_NUMBERS; index++) {
        const search *own = &self->searches[index];
        if (!own->known) continue;
        numbers[count++] = index;
        numbers[count++] = own->resting ? -own->resting : own->move;
        for (knob which = 0; which < KNOB_COUNT; which++) numbers[count++] = own->best.knobs[which];
    }
    return count;
}

static bool is_whole(double number, int low, int high) {
    return number >= low && number <= high && number == floor(number);
}

static bool is_sound(const double *fields) {
    bool sound =
        is_whole(fields[0], 0, SEARCHES - 1) && is_whole(fields[1], -REST_LOOPS, MOST_MOVES);
    for (knob which = 0; sound && which < KNOB_COUNT; which++) {
        sound = false;
        for (int i = 0; i < CHOICES[which].count; i++)
            sound |= fields[2 + which] == CHOICES[which].values[i];
    }
    return sound;
}

bool tuner_restore(tuner *self, const double *numbers, size_t count) {
    if (count % FIELDS) return false;
    for (size_t at = 0; at < count; at += FIELDS)
        if (!is_sound(numbers + at)) return false;
    for (const double *fields = numbers; fields < numbers + count; fields += FIELDS) {
        search *own = &self->searches[(int)fields[0]];
        *own = (search){
            .known = true, .move = (int)fmax(fields[1], 0), .resting = (int)fmax(-fields[1], 0)};
        for (knob which = 0; which < KNOB_COUNT; which++)
            own->best.knobs[which] = (int)fields[2 + which];
    }
    return true;
}

bool tuner_next_choice(const tuner *self, int *cursor, tuner_choice *out) {
    while (*cursor < SEARCHES && !self->searches[*cursor].known) ++*cursor;
    if (*cursor == SEARCHES) return false;
    int index = (*cursor)++, class = index % CLASSES;
    *out = (tuner_choice){.type = (weight_type)(index / CLASSES / 2),
                          .routed = index / CLASSES % 2,
                          .settled = self->searches[index].resting > 0,
                          .least_rows = class ? ROW_CLASSES[class - 1] + 1 : 1,
                          .most_rows = ROW_CLASSES[class],
                          .setting = self->searches[index].best};
    return true;
}
