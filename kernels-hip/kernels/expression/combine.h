// Combines the totals that the threads of one row have: within a wave by shuffles, then across a block through shared
// memory, or across a cluster. reduce.h says which levels of a row's tree those are.
#ifndef HIP_TENSOR_EXPRESSION_COMBINE_H
#define HIP_TENSOR_EXPRESSION_COMBINE_H

#include "expression/machine.h"

namespace ht {

// Only float sums and products round. Other reductions give the same in any order, and take the cheapest.
HT_INLINE constexpr bool is_ordered(u32 function, u32 type) {
    return (function == HT_FN_ADD || function == HT_FN_MUL) && (type == HT_F32 || type == HT_F64);
}

// Calls `visit` with the `Constant`s of a reducing step's function and type.
template <class Word, class Function, class Type, class Visit>
HT_INLINE void for_reduction(Function function, Type type, Visit visit) {
    choose<HT_FN_ADD, HT_FN_MAXIMUM>(function, [&](auto chosen) HT_INLINED {
        using Chosen = decltype(chosen);
        choose<0, LAST_TYPE<Word>>(type, [&](auto tag) HT_INLINED {
            using T = TypeOf<decltype(tag)>;
            // Integer sums and products have 64 bits.
            if constexpr (IS_REAL<T> || sizeof(T) == 8 || Chosen::VALUE >= HT_FN_MINIMUM) visit(Chosen(), tag);
        });
    });
}

template <class Function, class Type, class Word, int COUNT>
HT_INLINE Values<Word, COUNT> combined(Function function, Type type, Values<Word, COUNT> a,
                                       const Values<Word, COUNT>& b) {
    for_reduction<Word>(function, type, [&](auto chosen, auto tag) HT_INLINED {
        using T = TypeOf<decltype(tag)>;
        HT_EACH_OF(k, COUNT)
            a.at[k] = to_word(evaluate<decltype(chosen)::VALUE>(from_word<T>(a.at[k]), from_word<T>(b.at[k])));
    });
    return a;
}

#if HT_NVIDIA
// As a call. With the cases of all five types at each use, the wide interpreter would be an eighth longer.
template <class Values>
__attribute__((device, noinline)) Values combined_apart(u32 function, u32 type, Values a, Values b) {
    return combined(function, type, a, b);
}
#endif

// Combines by `function` values of `type`, which are `Constant`s except in some of an interpreter's. THREAD_ROWS is as
// in `HtExpressionHeader`.
template <class Machine, class Function, class Type, u32 THREAD_ROWS>
struct Combiner {
    static constexpr bool IS_STACKED = THREAD_ROWS == HT_ROWS_STACKED;
    // So many neighbouring lanes hold the totals of different rows, ROWS each.
    static constexpr int SIDE_BY_SIDE = IS_STACKED ? HT_ROWS_STACKED : 1, ROWS = HELD_ROWS<THREAD_ROWS>;
    using Word = typename Machine::Word;
    using Thread = typename Machine::Thread;
    using Rows = Values<Word, ROWS>;

    Machine& machine;
    Function function;
    Type type;

    template <int COUNT>
    HT_INLINE Values<Word, COUNT> combine(const Values<Word, COUNT>& a, const Values<Word, COUNT>& b) const {
#if HT_NVIDIA
        if constexpr (!IS_CONSTANT<Function> && sizeof(Word) == 8) return combined_apart(function, type, a, b);
#endif
        return combined(function, type, a, b);
    }

    HT_INLINE Word combine(Word a, Word b) const { return combine<1>({a}, {b}).at[0]; }

    template <int LEAVES, int STRIDE>
    HT_INLINE Word tree(const Word* leaves) const {
        if constexpr (LEAVES == 1) {
            return leaves[0];
        } else {
            return combine(tree<LEAVES / 2, STRIDE>(leaves), tree<LEAVES / 2, STRIDE>(leaves + LEAVES / 2 * STRIDE));
        }
    }

    static constexpr bool ARE_WAVES = Machine::SCOPE & HT_SCOPE_WAVES;

    HT_INLINE u32 lanes() const { return ARE_WAVES ? HT_SHUFFLE_LANES : 1u << machine.layout().lane_shift; }

    HT_INLINE u32 team_lanes() const { return ARE_WAVES ? HT_SHUFFLE_LANES : lanes() << machine.layout().team_shift; }

#if !HT_CPU
    // The same tree in half the shuffles: each of PARTS neighbouring lanes ends up with one of the parts. Those are
    // then combined, unless they are of different rows.
    template <int PARTS>
    HT_INLINE Rows shared_out(Values<Word, PARTS> left) const {
        const u32 thread = machine.block.thread;
        const auto keep_one = [&](Word first, Word second, u32 distance) HT_INLINED {
            return combine(thread & distance ? second : first,
                           shuffle(thread, thread & distance ? first : second, distance));
        };
        PerThread<Rows> total;
        HT_UNROLL for (u32 distance = 1; distance < PARTS; distance *= 2) {
            HT_EACH_OF(k, int(PARTS / distance / 2))
                left.at[k] = keep_one(left.at[2 * k], left.at[2 * k + 1], distance);
        }
        total[0] = {left.at[0]};
        combine_lanes(total, Constant<PARTS>(), lanes());
        combine_lanes(total, Constant<SIDE_BY_SIDE>(), Constant<PARTS>());
        return total[0];
    }
#endif

    // Combines the values of lanes that are `first` apart, then twice that, and so on below `end`.
    template <int COUNT, class First, class End>
    HT_INLINE void combine_lanes([[maybe_unused]] PerThread<Values<Word, COUNT>>& totals, [[maybe_unused]] First first,
                                 [[maybe_unused]] End end) const {
        if constexpr (ROWS == 1) {
#if HT_CPU
            // The first lane of each pair does the work of both, and the first of all tells the others.
            const u32 threads = machine.block.threads;
            if (end <= first) return;
            for (u32 distance = first; distance < end; distance *= 2) {
                for (u32 number = 0; number < threads; number += 2 * distance)
                    totals[number] = combine(totals[number], totals[number + distance]);
            }
            for (u32 number = 0; number < threads; ++number) totals[number] = totals[number & -end];
#else
            Values<Word, COUNT>& own = totals[0];
            const auto with_partner = [&](u32 distance) HT_INLINED {
                const u32 thread = machine.block.thread;
                own = combine(own, own.from([&](int k) HT_INLINED { return shuffle(thread, own.at[k], distance); }));
            };
            // Most often they are a whole wave, which needs no loop.
            constexpr u32 USUAL = IS_CONSTANT<End> ? VALUE_OF<End> : HT_SHUFFLE_LANES;
            if (IS_CONSTANT<First> && IS_CONSTANT<Function> && u32(end) == USUAL) {
                HT_UNROLL for (u32 distance = greatest(VALUE_OF<First>, 1u); distance < USUAL; distance *= 2)
                    with_partner(distance);
            } else {
                HT_NO_UNROLL for (u32 distance = first; distance < end; distance *= 2) with_partner(distance);
            }
#endif
        }
    }

    HT_INLINE Rows read(u32 offset) const {
        Rows rows;
        read_words<ROWS>(machine.block, offset, rows.at);
        return rows;
    }

    // The place in each frame for the next exchange.
    HT_INLINE u32 next_exchange() const {
        return machine.header().frame.exchange + machine.exchanges++ % 2 * sizeof(Rows);
    }

    HT_INLINE u32 publish(PerThread<Rows>& totals) const {
        const u32 exchange = next_exchange();
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            write_words<ROWS>(machine.block, thread.frame + exchange, totals[number].at);
        });
        machine.block.barrier();
        return exchange;
    }

    HT_INLINE u32 team_of(const Thread& thread) const {
        return ROWS == 1 && !ARE_WAVES ? thread.role.group >> machine.layout().team_shift : thread.role.group;
    }

    // The frame of the thread's counterpart in a team.
    HT_INLINE u32 frame_in(const Thread& thread, u32 team) const {
        return thread.frame + (team - team_of(thread)) * machine.header().frame.between_teams;
    }

    HT_INLINE void combine_teams(PerThread<Rows>& totals, Word identity) const {
        constexpr u32 RADIX = 4,
                      FETCHED = least(HT_EXPRESSION_THREADS / HT_SHUFFLE_LANES, HT_SHUFFLE_LANES / SIDE_BY_SIDE);
        const u32 teams = machine.layout().teams;
        u32 exchange = publish(totals), distance = 1;
        if (ROWS == 1 && team_lanes() == HT_SHUFFLE_LANES && (!IS_STACKED || teams <= FETCHED)) {
            // Each lane fetches one team's total.
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                const u32 team = number / SIDE_BY_SIDE % FETCHED;
                totals[number].at[0] = team < teams ? read(frame_in(thread, team) + exchange).at[0] : identity;
            });
            return combine_lanes(totals, Constant<SIDE_BY_SIDE>(), Constant<SIDE_BY_SIDE * FETCHED>());
        }
        if constexpr (ROWS > 1 && IS_CONSTANT<Function>) {
            if (teams % ROWS == 0) exchange = combine_row_by_row(exchange), distance = ROWS;
        }
        // Each round takes two levels of the tree.
        HT_NO_UNROLL for (;; exchange = publish(totals)) {
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                // The first team of a subtree has its total, and exists if any does.
                const u32 first = team_of(thread) & -(RADIX * distance);
                const auto exists = [&](u32 k) HT_INLINED { return first + k * distance < teams; };
                const auto subtree = [&](u32 k)
                                         HT_INLINED { return read(frame_in(thread, first + k * distance) + exchange); };
                const auto pair = [&](u32 k) HT_INLINED {
                    Rows total = subtree(k);
                    if (exists(k + 1)) total = combine(total, subtree(k + 1));
                    return total;
                };
                totals[number] = pair(0);
                if (exists(2)) totals[number] = combine(totals[number], pair(2));
            });
            if ((distance *= RADIX) >= teams) return;
        }
    }

    // Three levels for the work of one: of every eight teams, each combines one of their eight rows, and leaves the
    // total with the first. Returns where.
    HT_INLINE u32 combine_row_by_row(u32 exchange) const {
        const u32 next = next_exchange();
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
            const u32 row = team_of(thread) % ROWS, first = team_of(thread) - row;
            const auto word = [&](u32 team, u32 place) HT_INLINED -> Word& {
                return machine.block.template shared<Word>(frame_in(thread, team) + place + row * sizeof(Word));
            };
            word(first, next) =
                tree<ROWS, 1>(Rows::from([&](int k) HT_INLINED { return word(first + k, exchange); }).at);
        });
        machine.block.barrier();
        return next;
    }

    // Combines the teams of all a cluster's blocks at once. Returns false if there is no cluster.
    HT_INLINE bool combine_cluster([[maybe_unused]] PerThread<Rows>& totals, [[maybe_unused]] Word identity,
                                   [[maybe_unused]] u32 reduction) const {
        const bool is_clustered = machine.layout().is_clustered;
#if HT_HAS_CLUSTERS
        if constexpr (THREAD_ROWS == HT_ROWS_ALONG && IS_CONSTANT<Function>) {
            if (!is_clustered) return false;
            constexpr int SOME = HT_CLUSTER_TEAMS, SHARE = Inbox<Word>::WORDS / HT_SHUFFLE_LANES;
            const u32 thread = machine.block.thread, teams = machine.layout().teams, chunks = machine.layout().chunks;
            Word& total = totals[0].at[0];
            const Word* table = machine.inbox().exchange(reduction, thread, teams, chunks, total);
            Word sums[SHARE / SOME];
            HT_EACH_OF(part, SHARE / SOME) {
                const u32 first = thread % HT_SHUFFLE_LANES * SHARE + part * SOME;
                const auto some = Items<sizeof(Word), SOME>::load(0u, [&](u32 at) HT_INLINED {
                    return reinterpret_cast<const u32x4*>(table + first)[at / sizeof(u32x4)];
                });
                const Word sum =
                    tree<SOME, 1>(Values<Word, SOME>::from([&](int k) HT_INLINED { return some.get(k); }).at);
                sums[part] = first < teams * chunks ? sum : identity;
            }
            total = tree<SHARE / SOME, 1>(sums);
            combine_lanes(totals, Constant<1>(), Constant<HT_SHUFFLE_LANES>());
        }
#endif
        return THREAD_ROWS == HT_ROWS_ALONG && is_clustered;
    }
};

}  // namespace ht

#endif
