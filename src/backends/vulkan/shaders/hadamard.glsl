/* The Hadamard transform, unnormalised, of `count` heads in the shared array `held`. It multiplies
 * by Sylvester's matrix, in blocks of the largest power of two that divides their length. Doing so
 * twice multiplies them by the block's length. */

int hadamard_block(int padded) { return padded & -padded; }

void hadamard(int padded, int count) {
    for (int distance = 1; distance < hadamard_block(padded); distance *= 2) {
        for (int pair = int(THREAD); pair < count * padded / 2; pair += int(THREADS)) {
            int at = 2 * pair - (pair & (distance - 1));
            float first = held[at], second = held[at + distance];
            held[at] = first + second;
            held[at + distance] = first - second;
        }
        barrier();
    }
}
