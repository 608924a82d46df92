#include <math.h>
#include <stdio.h>

int main(void) {
    double x;
    float wave[64] = {0};
    if (scanf("%lf", &x) != 1) return 1;
    for (int round = 0;; round++) {
        for (int i = 0; i < 64; i++) wave[i] = wave[i] * 0.9f + (float)(x * i) / (i + 2);
        double y = sin(x) + exp(-x) * pow(x, 1.7) - log1p(x) + atan2(x, 3) + sqrtf(wave[round % 64]) + tanhf(x);
        x = y > 1.5 ? fmod(y, 1.1) + 0.01 : fabs(y) + lrint(x * 10) % 3 + 0.01;
        if (round % 8 == 0) printf("%g\n", x);
    }
}
