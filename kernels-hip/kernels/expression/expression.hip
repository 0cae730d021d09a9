// The kernel of a folded program: every thread runs its sections, step by step, on its own items. Only GPUs run it.
//
// nvcc optimises a step's code again at each level of inlining, which takes most of its time. So few calls lie between
// a kernel and its steps.
#include "expression/programs.h"
#include "expression/reduce.h"
#include "expression/step.h"

namespace ht {

template <bool IS_ON_ITEMS, class Machine, class Step>
HT_INLINE void run_step(Machine& machine, Step) {
    using Thread = typename Machine::Thread;
    [[maybe_unused]] const Constant<Step::FUNCTION> function{};
    [[maybe_unused]] const Constant<Step::TYPE> type{};
    if constexpr (Step::ACTION == HT_DO_REDUCE) {
        reduce(machine, function, type, Step::SAVE, Step::INDEX, Step::EXTRA);
    } else if constexpr (Step::ACTION == HT_DO_RANK) {
        rank(machine, function, type, Step::SAVE,
             [&](const Thread& thread, u32) HT_INLINED { return machine.operand(thread, Step::INDEX); });
    } else if constexpr (Step::ACTION == HT_DO_FINISH) {
        finish(machine, function, type, Step::SAVE, Step::INDEX, Step::EXTRA);
    } else {
        Execution<Machine, Step, IS_ON_ITEMS>{machine, machine.threads.own}.run();
    }
}

template <class Machine, u32 KIND, u32 SKIP, u64... RESTORING, u64... OWN>
HT_INLINE void run_section(Machine& machine, Section<KIND, SKIP, Steps<RESTORING...>, Steps<OWN...>>) {
    using Thread = typename Machine::Thread;
    constexpr bool IS_ON_ITEMS = KIND == HT_ON_ITEMS;
    const bool restores = Machine::SCOPE & HT_SCOPE_RESTORING || (!Machine::IS_RESIDENT && machine.header().restores);
    if (KIND == HT_ON_ROW_OUTPUTS && !machine.place_on_rows()) return;
    if constexpr (SKIP != HT_NO_SLOT) {
        if (restores && machine.holds_of_rows(SKIP)) return;
    }
    HT_NO_UNROLL for (machine.iteration = 0;;) {
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
            if (IS_ON_ITEMS && !machine.is_straight() && (machine.section == 0 || restores))
                machine.place_on_items(thread);
            // Nothing reads what it held. Saying so frees its registers between one section and the next.
            HT_EACH_OF(k, Machine::ITEMS) thread.accumulator[k] = 0;
        });
        if (restores) (run_step<IS_ON_ITEMS>(machine, Step<RESTORING>()), ...);
        (run_step<IS_ON_ITEMS>(machine, Step<OWN>()), ...);
        if (!IS_ON_ITEMS || ++machine.iteration >= machine.iterations()) return;
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED { thread.slots.forget_items(); });
    }
}

template <class Program, class Arguments>
HT_INLINE void folded_kernel(const Block& block, const Arguments& arguments) {
    using Thread = typename Machine<Program>::Thread;
    const Program program{arguments.header, arguments.words};
    PerThread<Thread> threads;
    Machine<Program> machine{block, program, threads, 0, 0, 0};
    machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
        thread = {};
        machine.take_role(thread, number);
        // The kernel before may still be running, so this may cost nothing here.
        if (machine.is_straight()) machine.place_on_items(thread);
    });
    machine.start();
    program.for_each_section([&](u32 number, auto section) HT_INLINED {
        machine.section = number;
        if (machine.is_active(number)) run_section(machine, section);
    });
}

}  // namespace ht

#ifndef HT_FOLDED_ARGUMENTS
#define HT_FOLDED_ARGUMENTS HtExpression
#endif

// Defines a kernel of one `Program`. `Folded::definition`, in the Rust crate, writes the calls.
#define HT_FOLDED(id, THREAD_ROWS, SCOPE, WAYS, ...) \
    HT_FOLDED_AS(folded_##id##_##THREAD_ROWS##_##SCOPE##_##WAYS, __VA_ARGS__::Folded<THREAD_ROWS, SCOPE, WAYS>)
#define HT_FOLDED_AS(name, ...)                                                                \
    namespace ht {                                                                             \
    using name##_t = __VA_ARGS__;                                                              \
    }                                                                                          \
    HT_LARGE_KERNEL(name, HT_EXPRESSION_THREADS, ht::name##_t::REGISTERS, HT_FOLDED_ARGUMENTS, \
                    ht::folded_kernel<ht::name##_t>)
