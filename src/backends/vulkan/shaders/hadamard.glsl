/* The Hadamard transform, unnormalised, of `count` heads in the shared array `held`. It multiplies
 * by Sylvester's matrix, in blocks of the largest power of two that divides PADDED. Doing so twice
 * multiplies them by the block's length. */

const int HADAMARD_BLOCK = PADDED & -PADDED;

void hadamard(int count) {
    for (int distance = 1; distance < HADAMARD_BLOCK; distance *= 2) {
        for (int pair = int(THREAD); pair < count * PADDED / 2; pair += int(THREADS)) {
            int at = 2 * pair - (pair & (distance - 1));
            float first = held[at], second = held[at + distance];
            held[at] = first + second;
            held[at + distance] = first - second;
        }
        barrier();
    }
}
