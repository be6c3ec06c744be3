/* Calls the two kernels that from_c.py exports. That file says how to build this one. */
#include <stdio.h>

#include "pick.h"
#include "smooth.h"

enum { LENGTH = 1 << 20 };
static float samples[LENGTH + 2], smoothed[LENGTH];

int main(void) {
    int64_t places[] = {0, 10, LENGTH - 1};
    float picked[3];
    for (int i = 0; i < LENGTH + 2; i++) samples[i] = (float)i;

    /* The arguments are those of the program, and then its sizes. */
    if (smooth(samples, 0.5f, smoothed, LENGTH) != LOOPFOLD_OK) return 1;
    if (pick(smoothed, places, picked, LENGTH, 3) != LOOPFOLD_OK) return 1;
    printf("picked %.1f %.1f %.1f\n", picked[0], picked[1], picked[2]);

    if (smooth(samples, 0.5f, smoothed, 13) != LOOPFOLD_BAD_SIZES) return 1;
    puts("13 is refused, since it is no multiple of 8");

    places[1] = LENGTH;
    if (pick(smoothed, places, picked, LENGTH, 3) != LOOPFOLD_INDEX_OUT_OF_RANGE) return 1;
    puts("an index past the end is reported");
    return 0;
}
