// What is computed for each element, whichever kernel runs it.
//
// A formula's `apply` is given one vector of the output, reads the inputs that it wants with `vector.read`, and
// returns the items to store. IN and OUT are the widths of its first input and of its output, and INPUTS is the most
// inputs that it takes.
#ifndef HIP_TENSOR_FORMULAS_H
#define HIP_TENSOR_FORMULAS_H

#include "numbers.h"

namespace ht {

// Copies bits; with no input, the formula's.
template <int WIDTH>
struct Move {
    static constexpr int IN = WIDTH, OUT = WIDTH, INPUTS = 2;
    static constexpr bool IS_MOVE = true, IS_BLEND = false;
    // The formula in a batched launch.
    using Member = Move;

    template <int COUNT, class Vector>
    HT_INLINE static Items<WIDTH, COUNT> apply(const HtFormula& formula, const Vector& vector) {
        return vector.inputs() > 0 ? vector.template read<WIDTH, COUNT>(0) : fill<COUNT>(formula);
    }

    template <int COUNT>
    HT_INLINE static Items<WIDTH, COUNT> fill(const HtFormula& formula) {
        // Merged with a read of shared memory, this load would make that one generic, and slow.
        Items<WIDTH, COUNT> value;
        HT_EACH_OF(k, WIDTH * COUNT / 8) value.template put<8>(k, opaque(formula.constant[k]));
        return value;
    }
};

// `op(alpha0 * a, alpha1 * b) + beta * output`. In place, the output is `a`, and the input if any is `b`.
template <int WIDTH>
struct Blend {
    static constexpr int IN = WIDTH, OUT = WIDTH, INPUTS = 2;
    static constexpr bool IS_MOVE = false, IS_BLEND = true;
    using Member = Blend;

    template <int COUNT, class Vector>
    HT_INLINE static Items<WIDTH, COUNT> apply(const HtFormula& formula, const Vector& vector) {
        Items<WIDTH, COUNT> a, b, old;
        // An operand that is not read is never used, so it need not be zeroed. But then its registers are held from
        // the kernel's start, which blends of bytes cannot afford.
        if (WIDTH > 1) HT_EACH_OF(k, a.WORDS) a.word[k] = unset(), b.word[k] = unset(), old.word[k] = unset();
        if (formula.flags & HT_READS_OUTPUT) old = vector.output.template load<WIDTH, COUNT>();
        if (vector.inputs() > 0) a = vector.template read<WIDTH, COUNT>(0);
        if (vector.inputs() > 1) b = vector.template read<WIDTH, COUNT>(1);
        if (vector.inputs() < (formula.operation == HT_SCALE ? 1 : 2)) b = a, a = old;

#if HT_NATIVE_HALF_ARITHMETIC
        // An f32 has over twice their digits, so rounding through it gives the same bits.
        if (WIDTH == 2 && (formula.flags & HT_UNSCALED) && (formula.to == HT_IEEE || HAS_NATIVE_BF16_ARITHMETIC)) {
            native_half_arithmetic(a.word, b.word, formula.operation == HT_MUL, formula.to == HT_BF16);
            return a;
        }
#endif
        if (!(formula.to & HT_FLOAT)) {
            const auto y = combine<Held<WIDTH>>(formula, a, b, old);
            return Items<WIDTH, COUNT>::template from<SPARE_BYTES>([&](int k) { return y.at[k]; });
        } else if constexpr (WIDTH == 8) {
            return to_float<WIDTH>(combine<double>(formula, a, b, old), formula.to, false);
        } else {
            return to_float<WIDTH>(combine<float>(formula, a, b, old), formula.to, false);
        }
    }

private:
    // A narrow integer is kept at the top of its register, where it wraps and compares as a wide one does.
    static constexpr int SPARE_BYTES = sizeof(Held<WIDTH>) - WIDTH;

    template <class Number, int COUNT>
    HT_INLINE static Values<Number, COUNT> combine(const HtFormula& formula, const Items<WIDTH, COUNT>& a,
                                                  const Items<WIDTH, COUNT>& b,
                                                  const Items<WIDTH, COUNT>& old) {
        auto y = term<Number>(formula, 0, a);
        if (formula.operation != HT_SCALE) {
            const auto other = term<Number>(formula, 1, b);
            // Of a switch, nvcc would make a table of jumps, which is slower than these tests.
            static_assert(HT_CAST_INTEGER == HT_ADD + 4, "a new operation must be placed here");
            if (formula.operation == HT_ADD) {
                y = y.from([&](int k) { return y.at[k] + other.at[k]; });
            } else if (formula.operation < HT_MIN) {
                y = y.from([&](int k) { return y.at[k] * other.at[k]; });
            } else if (formula.operation == HT_MIN) {
                y = extremes<false>(y, other, formula.to);
            } else {
                y = extremes<true>(y, other, formula.to);
            }
        }
        if (formula.flags & HT_ADDS_OUTPUT) {
            const auto kept = term<Number>(formula, 2, old);
            HT_EACH_OF(k, COUNT) y.at[k] += kept.at[k];
        }
        return y;
    }

    template <class Number, int COUNT>
    HT_INLINE static Values<Number, COUNT> term(const HtFormula& formula, int which,
                                               const Items<WIDTH, COUNT>& x) {
        auto factor = bit_cast<Number>(Held<WIDTH>(formula.constant[which]));
        if constexpr (!IS_REAL<Number>) {
            // Shifting the factor puts the term at the top of its register. A product needs that of only one term.
            if (which != 1 || formula.operation != HT_MUL) factor <<= 8 * SPARE_BYTES;
            return Values<Number, COUNT>::from([&](int k) { return factor * x.get_unmasked(k); });
        } else {
            auto y = from_float<Number>(x, formula.to);
            if (WIDTH > 1 || factor != 1) HT_EACH_OF(k, COUNT) y.at[k] *= factor;
            return y;
        }
    }

    template <bool IS_MAX, class Number, int COUNT>
    HT_INLINE static Values<Number, COUNT> extremes(const Values<Number, COUNT>& a, const Values<Number, COUNT>& b,
                                                   [[maybe_unused]] u32 type) {
        if constexpr (!IS_REAL<Number>) {
            using Whole = Signed<sizeof(Number)>;
            if (type == HT_SIGNED) return a.from([&](int k) { return extreme<IS_MAX>(Whole(a.at[k]), Whole(b.at[k])); });
        }
        return a.from([&](int k) { return extreme<IS_MAX>(a.at[k], b.at[k]); });
    }
};

// `convert(alpha * x)`, or with more inputs `convert(x * scale + bias)`.
template <int FROM, int TO, int MOST_INPUTS = 3>
struct Cast {
    static constexpr int IN = FROM, OUT = TO, INPUTS = MOST_INPUTS;
    static constexpr bool IS_MOVE = false, IS_BLEND = false;
    // Affine casts are launched alone, which keeps the code object small.
    using Member = Cast<FROM, TO, 1>;

    template <int COUNT, class Vector>
    HT_INLINE static Items<TO, COUNT> apply(const HtFormula& formula, const Vector& vector) {
        const auto x = vector.template read<FROM, COUNT>(0);
        if (formula.operation == HT_CAST_INTEGER) return between_integers(formula, x);

        const bool to_real = formula.to & HT_FLOAT;
        const bool saturate = formula.flags & HT_SATURATE, nearest = formula.flags & HT_NEAREST;
        Values<float, COUNT> y;
        if ((FROM < 4 && TO < 4) || formula.operation == HT_CAST_SINGLE) {
            y = single_product(formula, x, vector);
            if (!to_real) return to_integer<TO>(y, formula.to, nearest);
        } else {
            const auto wide = double_product(formula, x);
            if (!to_real) return to_integer<TO>(wide, formula.to, nearest);
            if constexpr (TO == 8) {
                return to_float<TO>(wide, formula.to, saturate);
            } else {
                y = y.from([&](int k) { return TO == 4 ? float(wide.at[k]) : round_to_odd(wide.at[k]); });
            }
        }
        return to_float<TO>(y, formula.to, saturate);
    }

private:
    template <int COUNT>
    HT_INLINE static Items<TO, COUNT> between_integers(const HtFormula& formula,
                                                       const Items<FROM, COUNT>& x) {
        using Result = Items<TO, COUNT>;
        if (formula.from != HT_SIGNED) {
            return Result::from([&](int k) { return least(x.get(k), Held<FROM>(formula.constant[0])); });
        }
        using Whole = Signed<sizeof(Held<FROM>)>;
        const Whole high = Whole(formula.constant[0]), low = formula.to == HT_SIGNED ? ~high : 0;
        return Result::from([&](int k) { return least(greatest<Whole>(Signed<FROM>(x.get(k)), low), high); });
    }

    template <int COUNT, class Vector>
    HT_INLINE static Values<float, COUNT> single_product(const HtFormula& formula,
                                                        const Items<FROM, COUNT>& x, const Vector& vector) {
        const u32 factors = INPUTS > 1 ? vector.factors() : 0;
        // Scales by channel are the common case. From device memory, they are asked for before `x` is waited for.
        float scale = 1, bias = 0;
        const auto read_splats = [&] {
            scale = as_float(vector.template read_splat<4>(1));
            if (factors > 1) bias = as_float(vector.template read_splat<4>(2));
        };
        if (!Vector::IS_TILED && factors && vector.has_splat_factors()) read_splats();

        auto y = from_any<float>(x, formula.from);
        const float alpha = as_float(u32(formula.constant[0]));
        if (alpha != 1) HT_EACH_OF(k, COUNT) y.at[k] *= alpha;
        if (!factors) return y;
        if (vector.has_splat_factors()) {
            if (Vector::IS_TILED) read_splats();
            HT_EACH_OF(k, COUNT) y.at[k] *= scale;
            if (factors > 1) HT_EACH_OF(k, COUNT) y.at[k] += bias;
            return y;
        }
        const auto apply_factor = [&](u32 input, const Items<4, COUNT>& factor) {
            if (input == 1) {
                HT_EACH_OF(k, COUNT) y.at[k] *= as_float(factor.get(k));
            } else {
                HT_EACH_OF(k, COUNT) y.at[k] += as_float(factor.get(k));
            }
        };
        // Scales by column are the next most common. For narrow types the general loop would be the limit.
        if constexpr (Vector::IS_TILED && FROM < 8 && TO < 8) {
            if (vector.template apply_aligned_factors<4, COUNT>(apply_factor)) return y;
        }
        HT_NO_UNROLL for (u32 input = 1; input <= factors; ++input) {
            apply_factor(input, vector.template read<4, COUNT>(input));
        }
        return y;
    }

    template <int COUNT>
    HT_INLINE static Values<double, COUNT> double_product(const HtFormula& formula, Items<FROM, COUNT> x) {
        const double alpha = bit_cast<double>(formula.constant[0]);
        if constexpr (FROM == 8 && TO < 8) {
            if (!(formula.from & HT_FLOAT) && (formula.flags & HT_ROUNDS_ONCE)) {
                const Items<FROM, COUNT> exact = x;
                x = x.from([&](int k) { return round_to_odd(exact.get(k), formula.from == HT_SIGNED); });
            }
        }
        auto y = from_any<double>(x, formula.from);
        HT_EACH_OF(k, COUNT) y.at[k] *= alpha;
        return y;
    }
};

template <int TO>
struct CastTo {
    template <int FROM>
    using From = Cast<FROM, TO>;
};

}  // namespace ht

#endif
