/* The paper's workload in plain C: 512 cells, sigma3, dt = dx^2 / 2, u0 = 6 and a zero boundary.

   The compiler vectorises every loop, and calls glibc's libmvec for exp, sin and log. REAL is float or double, and
   sigma is evaluated in that type. As in sherate, the normals are in single precision, by Box-Muller. */
#include <stdint.h>
#include <string.h>
#include <tgmath.h>

enum { CELLS = 512, PAIRS = CELLS / 2, STREAMS = 16, MARGIN = 16 };

typedef uint64_t Words __attribute__((vector_size(8 * STREAMS)));
typedef struct { Words a, b, c, counter; } Generator; /* SFC64, one for each lane */

static inline Words next_words(Generator *g) {
    Words result = g->a + g->b + g->counter;
    g->counter += 1;
    g->a = g->b ^ (g->b >> 11);
    g->b = g->c + (g->c << 3);
    g->c = ((g->c << 24) | (g->c >> 40)) + result;
    return result;
}

static inline void draw_normals(Generator *generator, float *restrict normal) {
    _Alignas(64) int32_t bits[CELLS];
    _Alignas(64) float radius[PAIRS], angle[PAIRS];
    Generator local = *generator;
    for (int i = 0; i < CELLS; i += 2 * STREAMS) {
        Words words = next_words(&local);
        memcpy(bits + i, &words, sizeof words);
    }
    *generator = local;
    for (int i = 0; i < PAIRS; i++) {
        radius[i] = sqrt(-2 * log(((bits[i] & INT32_MAX) + 0.5f) / 2147483648.0f));
        angle[i] = bits[PAIRS + i] * (3.14159265f / 2147483648.0f);
    }
    /* In one loop the compiler would merge these two into sincos, which it does not vectorise. */
    for (int i = 0; i < PAIRS; i++) normal[i] = radius[i] * cos(angle[i]);
    for (int i = 0; i < PAIRS; i++) normal[PAIRS + i] = radius[i] * sin(angle[i]);
}

/* Site i + 1 is at index i, so that the loop is over whole aligned vectors. Its last index is the boundary. */
static inline void take_step(const REAL *restrict u, const float *restrict normal, REAL *restrict next) {
    const REAL amplitude = 1.0 / 32 / 8; /* sqrt(dt / dx), and the 1/8 of sigma3 */
    for (int i = 0; i < CELLS; i++)
        next[i] = u[i] + (u[i - 1] + u[i + 1] - 2 * u[i]) / 4 + amplitude * exp(sin(4 * fabs(u[i] - 2))) * normal[i];
    next[CELLS - 1] = 0;
}

/* `seeds` has one generator's words for each path, and `last` receives [path][CELLS - 1]. */
void simulate(int paths, int steps, const uint64_t *seeds, REAL *last) {
    for (int path = 0; path < paths; path++) {
        _Alignas(64) REAL frames[2][MARGIN + CELLS + MARGIN] = {{0}};
        _Alignas(64) float normal[CELLS];
        Generator generator;
        memcpy(&generator, seeds + path * 4 * STREAMS, sizeof generator);
        for (int i = 0; i < CELLS - 1; i++) frames[0][MARGIN + i] = 6;
        for (int step = 0; step < steps; step++) {
            draw_normals(&generator, normal);
            take_step(frames[step % 2] + MARGIN, normal, frames[1 - step % 2] + MARGIN);
        }
        memcpy(last + path * (CELLS - 1), frames[steps % 2] + MARGIN, (CELLS - 1) * sizeof(REAL));
    }
}
