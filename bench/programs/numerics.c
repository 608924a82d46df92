// Usage: numerics ROUNDS. Floating-point work whose branches depend on its results.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BODIES = 64, SIDE = 256 };

static double gravity(void) {
    double place[BODIES][3], speed[BODIES][3] = {0};
    for (int i = 0; i < BODIES; i++)
        for (int k = 0; k < 3; k++) place[i][k] = 10 * sin(i * 7.0 + k * i);
    for (int step = 0; step < 600; step++)
        for (int i = 0; i < BODIES; i++) {
            for (int j = 0; j < BODIES; j++) {
                double apart[3], square = 0;
                for (int k = 0; k < 3; k++) apart[k] = place[j][k] - place[i][k], square += apart[k] * apart[k];
                if (square < 0.5 || square > 200) continue;
                for (int k = 0; k < 3; k++) speed[i][k] += 0.01 * apart[k] / (square * sqrt(square));
            }
            for (int k = 0; k < 3; k++) place[i][k] += 0.01 * speed[i][k];
        }
    return place[0][0];
}

static int mandelbrot(void) {
    int total = 0;
    for (int pixel = 0; pixel < SIDE * SIDE; pixel++) {
        double a = pixel % SIDE * 3.0 / SIDE - 2, b = pixel / SIDE * 3.0 / SIDE - 1.5, x = 0, y = 0;
        for (int n = 0; n < 300 && x * x + y * y < 4; n++, total++) {
            double next = x * x - y * y + a;
            y = 2 * x * y + b, x = next;
        }
    }
    return total;
}

static float heat(void) {
    static float grid[2][SIDE][SIDE];
    for (int step = 0; step < 300; step++) {
        float(*from)[SIDE] = grid[step % 2], (*to)[SIDE] = grid[1 - step % 2];
        for (int x = 0; x < SIDE; x++) from[x][x] = from[x][0] = from[0][x] = 100;
        for (int y = 1; y < SIDE - 1; y++)
            for (int x = 1; x < SIDE - 1; x++)
                to[y][x] = 0.01f + 0.249f * (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]);
    }
    return grid[0][9][20];
}

static double option_price(void) {
    double sum = 0;
    for (int path = 0; path < 400000; path++) {
        double normal = sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48()), price = 100 * exp(0.2 * normal);
        if (price > 105) sum += pow(price - 105, 0.9);
    }
    return sum;
}

int main(int count, char **arguments) {
    double sum = 0;
    for (int rounds = count > 1 ? atoi(arguments[1]) : 1; rounds--;) sum += gravity() + mandelbrot() + heat() + option_price();
    printf("%.6g\n", sum);
}
