// The expression kernel: every thread runs a program's sections, step by step, on its own items.
#include "expression/staged.h"
#include "expression/step.h"

namespace ht {

// `kind` is that of the step's section.
template <class Program, class Step, class Kind>
HT_INLINE void run_step(Machine<Program>& machine, const Step& step, Kind kind) {
    using Own = Machine<Program>;
    HT_IF(step.action, >= HT_DO_REDUCE) return reduce(machine, step, kind);
    HT_ELSE(step.action, < HT_DO_REDUCE)
        machine.for_each_thread([&](typename Own::Thread& thread, u32) HT_INLINED {
            const auto run = [&](auto vectors, auto ways, auto count) HT_INLINED {
                Execution<vectors.VALUE, Ways(ways.VALUE), Own, Step, Kind, decltype(count)>{machine, thread, step,
                                                                                             kind, count}
                    .run();
            };
            const auto rows = machine.program.thread_rows();
            if constexpr (!IS_CONSTANT<Kind>) {
                run(Constant<Own::VECTORS>(), Constant<u32(Own::WAYS)>(),
                    kind == HT_ON_ITEMS ? u32(Own::ITEMS) : u32(rows));
            } else if constexpr (Kind::VALUE == HT_ON_ITEMS) {
                run(Constant<Own::VECTORS>(), Constant<u32(Own::WAYS)>(), Constant<Own::ITEMS>());
            } else {
                run(Constant<1>(), Constant<u32(Ways::OF_ROWS)>(), rows);
            }
        });
}

// `kind` is the section's, or `HT_ON_ROWS` for either of those on rows.
template <class Program, class Section, class Kind>
HT_INLINE void run_section(Machine<Program>& machine, const Section& section, Kind kind) {
    using Thread = typename Machine<Program>::Thread;
    using At = Position<typename Program::Index>;
    const HtThreadLayout& layout = machine.layout();
    const auto rows = machine.program.thread_rows();
    const bool restores = !Program::IS_RESIDENT && machine.header().restores;

    HT_IF(kind, != HT_ON_ITEMS)
        if (section.kind() == HT_ON_ROW_OUTPUTS) {
            // Other threads may still have to read what an output that is updated in place holds now.
            if (machine.header().updates_rows) machine.block.barrier();
            machine.for_each_thread([&](Thread& thread, u32)
                                        HT_INLINED { thread.at = At::of_rows(layout, rows, thread.role); });
        }
    HT_NO_UNROLL for (machine.iteration = 0;;) {
        HT_IF(kind, == HT_ON_ITEMS)
            if (machine.section == 0 || restores) {
                machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
                    const auto place = [&](auto known_rows) HT_INLINED {
                        thread.at = At::template of_items<Program::VECTORS>(machine.outer_axes(), known_rows,
                                                                            thread.role, machine.iteration);
                    };
                    HT_IF(rows, == 0) return place(Constant<0>());
                    machine.for_thread_rows(place);
                });
            }
        if constexpr (Program::IS_STAGED && VALUE_OF<Kind> == HT_ON_ITEMS) {
            Staged<Machine<Program>>{machine}.run(section.own, section.steps);
        } else {
            // Nothing reads what it held. Saying so frees its registers between one section and the next.
            machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
                HT_EACH_OF(k, Machine<Program>::ITEMS) thread.accumulator[k] = 0;
            });
            section.for_each_step(restores, [&](const auto& step) HT_INLINED { run_step(machine, step, kind); });
        }
        if (kind != HT_ON_ITEMS || ++machine.iteration >= machine.iterations()) return;
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED { thread.slots.forget_items(); });
    }
}

template <class Program>
HT_INLINE void expression_kernel(const Block& block, const typename Program::Arguments& arguments) {
    using Thread = typename Machine<Program>::Thread;
    const HtExpressionHeader& header = arguments.header;
    const Program program{header, arguments.words};
    PerThread<Thread> threads;
    const Block own_block = Program::IS_STAGED ? block.anchored() : block;
    Machine<Program> machine{own_block, program, threads, 0, 0, 0};
    machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
        // See `Staged::PITCH`.
        const u32 lane = number % HT_SHUFFLE_LANES;
        // nvcc takes this for unused.
        [[maybe_unused]] const u32 stage =
            header.frame.first_stage + (number - lane) * header.frame.stage_bytes + lane * HT_VECTOR_BYTES;
        const Role role = Role::of(header.layout, program.thread_rows(), block.index, number);
        thread = {role, {}, number * header.frame.bytes, stage, {}, {}};
    });
#if HT_HAS_CLUSTERS
    if (program.thread_rows() == 1 && header.layout.is_clustered) machine.inbox().open(block.thread);
#endif
    await_earlier_kernels();
    program.for_each_section([&](u32 number, const auto& section) HT_INLINED {
        machine.section = number;
        if (!machine.is_active(number)) return;
        const auto kind = section.kind();
        if constexpr (Program::VECTORS == 1) {
            // Its steps on rows are no shorter than those on items, so one copy of the code serves both.
            run_section(machine, section, kind);
        } else {
            HT_IF(kind, == HT_ON_ITEMS) return run_section(machine, section, Constant<HT_ON_ITEMS>());
            HT_ELSE(kind, != HT_ON_ITEMS) run_section(machine, section, Constant<HT_ON_ROWS>());
        }
    });
}

}  // namespace ht

// Defines a kernel of one `Program`. `Folded::definition`, in the Rust crate, writes the calls.
#define HT_FOLDED(id, THREAD_ROWS, SCOPE, ...) \
    HT_FOLDED_AS(folded_##id##_##THREAD_ROWS##_##SCOPE, __VA_ARGS__::Folded<THREAD_ROWS, HtScope(SCOPE)>)
#define HT_FOLDED_AS(name, ...)                                                         \
    namespace ht {                                                                      \
    using name##_t = __VA_ARGS__;                                                       \
    }                                                                                   \
    HT_LARGE_KERNEL(name, HT_EXPRESSION_THREADS, ht::name##_t::REGISTERS, HtExpression, \
                    ht::expression_kernel<ht::name##_t>)
