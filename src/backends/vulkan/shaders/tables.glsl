/* The tables in which the host describes a pass: see tables.h. The push constants have `tables`. */

const int PAGE_TOKENS = 64;
const int MAX_BATCH_ROWS = 512;

struct Row {
    int position, slot, committed;
    int first, end, parent;
    int path, pages, rotation;
    int tape;
    uvec2 state;
};

layout(buffer_reference, buffer_reference_align = 16) readonly buffer Tables {
    int tokens[MAX_BATCH_ROWS];
    int wanted[MAX_BATCH_ROWS];
    int runs[MAX_BATCH_ROWS];
    Row rows[];
};

Row row_at(int index) { return Tables(tables).rows[index]; }
int table_word(int offset) { return Ints(tables).at[offset]; }

/* The KV slot of a position on the row's path. Past the row's own position, any slot will do. */
int slot_of(Row row, int position) {
    bool strays = row.path != 0 && position >= row.committed && position <= row.position;
    return strays ? table_word(row.path + position - row.committed) : position;
}

/* The batch row at an uncommitted position of the row's path. */
int ancestor_of(Row row, int position) {
    return slot_of(row, position) - row.committed + row.first;
}
