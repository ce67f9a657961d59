// Arithmetic under a given rounding mode, and narrow formats.
#include <fenv.h>
#include <math.h>

#include "runtime.h"

namespace emulator {

static const int MODES[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

// Volatile keeps the operation between the changes of mode.
template <class T>
static T apply(Operation operation, Rounding rounding, volatile T a, volatile T b, volatile T c) {
    fesetround(MODES[rounding]);
    volatile T result = operation == ADD        ? a + b
                        : operation == SUBTRACT ? a - b
                        : operation == MULTIPLY ? a * b
                        : operation == DIVIDE   ? a / b
                        : operation == ROOT     ? sqrt(a)
                                                : fma(a, b, c);
    fesetround(FE_TONEAREST);
    return result;
}

float rounded(Operation operation, Rounding rounding, float a, float b, float c) {
    return apply<float>(operation, rounding, a, b, c);
}

double rounded(Operation operation, Rounding rounding, double a, double b, double c) {
    return apply<double>(operation, rounding, a, b, c);
}

double narrowed(Rounding rounding, long double value, int digits, int greatest_exponent) {
    if (value == 0 || !isfinite(value)) return value;
    const int last_place = fmax(ilogb(value), 1 - greatest_exponent) + 1 - digits;
    const long double units = scalbn(fabs(value), -last_place);
    const bool outward = rounding == (value < 0 ? rm : rp);
    const long double whole = rounding == rn ? rint(units) : outward ? ceil(units) : floor(units);
    const long double size = scalbn(whole, last_place);
    const long double most = scalbn(2 - scalbn(1.0L, 1 - digits), greatest_exponent);
    return copysign(size <= most ? size : rounding == rn || outward ? INFINITY : most, value);
}

float half_value(u16 bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? fraction ? NAN : INFINITY
                       : exponent     ? (1024.0f + fraction) * (1 << exponent) * 0x1p-25f
                                      : fraction * 0x1p-24f;
    return bits & 0x8000 ? -size : size;
}

u16 half_bits(double exact) {
    if (isnan(exact)) return 0x7fff;
    const double size = fabs(exact);
    const int exponent = size < 0x1p-14 ? -14 : ilogb(fmin(size, 0x1p16));
    const int units = scalbn(fmin(size, 0x1p16), 10 - exponent);
    return (signbit(exact) ? 0x8000 : 0) | (((exponent + 14) << 10) + units);
}

}  // namespace emulator
