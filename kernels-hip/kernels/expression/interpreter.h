// The kernel that runs any program, which it reads from its arguments as `HtInstruction`s.
//
// A wave waits at every branch, so an interpreter is fast only with few branches, and with many waves, which means few
// registers. So a thread first copies all its inputs, raw, to its stage in shared memory, and leaves its outputs there
// to be stored at the end. The steps between touch only the accumulator and the stage, and one jump takes each to its
// code.
#ifndef HIP_TENSOR_EXPRESSION_INTERPRETER_H
#define HIP_TENSOR_EXPRESSION_INTERPRETER_H

#include "expression/instructions.h"

namespace ht {

// A machine whose word has 32 bits takes only programs whose values and elements do. The wide one takes any.
template <class MachineWord>
struct Interpreted {
    using Word = MachineWord;
    using Index = Word;
    static constexpr int VECTORS = sizeof(Word) == 4 ? HT_THREAD_VECTORS : 1;
    static constexpr u32 SCOPE = HT_SCOPE_ANY;
    static constexpr bool IS_MAP = false;
    // The stages of so many neighbouring threads take turns, piece by piece. What they load together then lands
    // together, without which NVIDIA's asynchronous copies fetch each sector twice.
    static constexpr u32 INTERLEAVED = VECTORS > 1 ? HT_SHUFFLE_LANES : 1, PITCH = INTERLEAVED * HT_VECTOR_BYTES;

    const HtExpressionHeader& header;
    const u64* words;

    HT_INLINE u32 thread_rows() const { return header.thread_rows; }

    HT_INLINE static constexpr u32 full_vectors() { return 0; }

    HT_INLINE u32 operands() const { return header.operands; }

    // A slot's number is its place.
    struct Slots {
        // The offset of the thread's stage, in shared memory.
        u32 stage;

        HT_INLINE u32 offset(u32 place) const { return stage + place / HT_HOLDINGS * HT_HOLDINGS; }

        template <int ROWS>
        HT_INLINE void read_rows(const Block& block, u32 place, Word* words) const {
            read_words<ROWS, PITCH>(block, offset(place), words);
        }

        template <int ROWS>
        HT_INLINE void write_rows(const Block& block, u32 place, const Word* words) const {
            write_words<ROWS, PITCH>(block, offset(place), words);
        }
    };
};

template <class Word>
struct Interpreter {
    using Program = Interpreted<Word>;
    using Own = Machine<Program>;
    using Thread = typename Own::Thread;
    static constexpr int VECTORS = Program::VECTORS, N = Own::ITEMS;
    static constexpr u32 PITCH = Program::PITCH;

    Own& machine;

    HT_INLINE void run() const {
        u32 word = machine.header().first_section;
        HT_NO_UNROLL for (machine.section = 0; machine.section < machine.header().sections; ++machine.section) {
            const HtSection& section = *reinterpret_cast<const HtSection*>(machine.program.words + word++);
            machine.iteration = 0;
            const bool runs = machine.is_active(machine.section) && !is_needless(instruction(word));
            HT_NO_UNROLL while (runs) {
                if (!open(section, word)) return;
                run_steps(word + section.opening);
                close(section, word + section.instructions);
                if (section.kind != HT_ON_ITEMS || ++machine.iteration >= machine.iterations()) break;
            }
            word += section.instructions;
        }
    }

private:
    // What a thread needs to know of its items after they are staged. Registers could not spare the room.
    struct Bookmark {
        u64 start;
        u32 further;
        u16 vectors, is_ragged;
    };

    HT_INLINE Decoded instruction(u32 word) const { return {machine.program.words[word]}; }

    // Of the section that begins with this instruction.
    HT_INLINE bool is_needless(const Decoded& first) const {
        return first.opcode() == HT_OP_SKIP && machine.holds_of_rows(first.place());
    }

    // Finishes the reductions that a section needs, or stages its inputs. Returns false if the thread is done.
    HT_INLINE bool open(const HtSection& section, u32 first) const {
        const u32 end = first + section.opening;
        machine.for_each_thread([&](Thread& thread, u32 number)
                                    HT_INLINED { machine.take_role(thread, afresh(number)); });
        if (section.kind == HT_ON_ROWS) {
            HT_NO_UNROLL for (u32 word = first; word < end; ++word) {
                const Decoded own = instruction(word);
                finish(machine, own.function(), own.type(), own.place(), own.number(), own.other());
            }
            return true;
        }
        if (section.kind == HT_ON_ITEMS) {
            machine.for_each_thread([&](Thread& thread, u32) HT_INLINED { machine.place_on_items(thread); });
        } else if (!machine.place_on_rows()) {
            return false;
        }
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
            HT_NO_UNROLL for (u32 word = first; word < end; ++word) stage(thread, instruction(word));
        });
        machine.block.await_own_copies();
        return true;
    }

    HT_INLINE void stage(const Thread& thread, const Decoded& own) const {
        const auto operand = machine.operand(thread, own.number());
        const u32 place = thread.slots.offset(own.place());
        const bool is_single = holding(own.place()) != HT_HOLDS_ITEMS;
        if (own.opcode() == HT_OP_STAGE) {
            choose<1, sizeof(Word), true>(own.detail(), [&](auto width) HT_INLINED {
                constexpr int WIDTH = decltype(width)::VALUE;
                apart([&]() HT_INLINED {
                    operand.template stage<WIDTH, PITCH>(machine.block, place, is_single, own.other());
                });
            });
        } else if (own.opcode() == HT_OP_BOOKMARK) {
            const Position<Word>& at = thread.at;
            operand.look_ahead();
            machine.block.set_record(place, 0, Bookmark{operand.start(), at.further, u16(at.vectors), at.is_ragged});
        } else if (own.opcode() == HT_OP_INDICES) {
            HT_NO_UNROLL for (u32 v = 0; v < (is_single ? 1 : VECTORS); ++v) {
                const auto indices = Values<Word, HT_VECTOR_ITEMS>::from(
                    [&](int k) HT_INLINED { return operand.template index<Word>(v, k); });
                write_words<HT_VECTOR_ITEMS, PITCH>(machine.block, place + v * pitched<PITCH>(sizeof indices),
                                                    indices.at);
            }
        }
    }

    // Has a thread recall its items from a bookmark, and gives their address in the operand.
    HT_INLINE u64 resume(Thread& thread, u32 number, u32 place) const {
        const auto mark = machine.block.template record<Bookmark>(thread.slots.offset(place), 0);
        thread.at = {{}, 0, 0, mark.vectors, mark.further, bool(mark.is_ragged), 0};
        thread.frame = afresh(number) * machine.header().frame.bytes;
        return mark.start;
    }

    template <int OWN_VECTORS = VECTORS, class Ways = AnyWay>
    HT_INLINE auto operand(Thread& thread, u32 number, const Decoded& own) const {
        const u64 start = resume(thread, number, own.other());
        return Operand<Word, OWN_VECTORS, Ways>{machine.layout(), machine.record(own.number()), thread.at, start};
    }

    HT_INLINE void run_steps(u32 word) const {
#if !HT_CPU
        // Nothing reads what it held. Saying so frees its registers between one section and the next.
        HT_EACH_OF(k, N) machine.threads[0].accumulator[k] = 0;
#endif
        constexpr u32 OPCODES = VECTORS > 1 ? HT_OP_END : HT_OP_RANK + 1;
        HT_NO_UNROLL for (u32 byte = word * sizeof(u64);; byte += sizeof(u64)) {
            const Decoded own{*reinterpret_cast<const u64*>(reinterpret_cast<const u8*>(machine.program.words) + byte)};
            const bool is_step = jump<OPCODES>(own.opcode(), [&](auto opcode) HT_INLINED {
                constexpr u32 OPCODE = decltype(opcode)::VALUE;
                if constexpr (OPCODE == HT_OP_REDUCE) {
                    machine.for_each_thread([&](Thread& thread, u32 number)
                                                HT_INLINED { resume(thread, number, own.other()); });
                    reduce(machine, own.function(), own.type(), own.place(), own.number(), own.detail());
                } else if constexpr (OPCODE == HT_OP_RANK) {
                    if constexpr (sizeof(Word) == 8) {
                        rank(machine, own.function(), own.type(), own.place(),
                             [&](Thread& thread, u32 number) HT_INLINED { return operand(thread, number, own); });
                    }
                } else {
                    machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
                        Instruction<Own, PITCH>{machine, thread, own}.template execute<OPCODE>();
                    });
                }
            });
            if (!is_step) return;
        }
    }

    // Stores a section's outputs. `end` is the word that follows it.
    HT_INLINE void close(const HtSection& section, u32 end) const {
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            HT_NO_UNROLL for (u32 word = end - section.closing; word < end; ++word) {
                const Decoded own = instruction(word);
                choose<1, sizeof(Word), true>(own.detail(), [&](auto width) HT_INLINED {
                    constexpr int WIDTH = decltype(width)::VALUE;
                    if (section.kind == HT_ON_ROW_OUTPUTS) return store<WIDTH, 1, WaysOfRows>(thread, number, own);
                    apart([&]() HT_INLINED { store<WIDTH, VECTORS, AnyWay>(thread, number, own); });
                });
            }
        });
    }

    template <int WIDTH, int OWN_VECTORS, class Ways>
    HT_INLINE void store(Thread& thread, u32 number, const Decoded& own) const {
        auto elements =
            read_shared<WIDTH, OWN_VECTORS * HT_VECTOR_ITEMS, PITCH>(machine.block, thread.slots.offset(own.place()));
        // Words that are stored as they are have not been through `pack`.
        if (WIDTH == 4 && own.type() == HT_F32) {
            HT_EACH_OF(k, elements.WORDS) elements.word[k] = with_one_nan(as_float(elements.word[k]));
        }
        const Block block{machine.block.index, machine.block.threads, machine.block.memory, afresh(number)};
        const auto output = operand<OWN_VECTORS, Ways>(thread, number, own);
        output.store(Vectors<WIDTH, OWN_VECTORS>::from(elements), block, machine.header().frame.first_outbox);
    }
};

template <class Word, class Arguments>
HT_INLINE void interpreter_kernel(const Block& unanchored, const Arguments& arguments) {
    using Program = Interpreted<Word>;
    using Thread = typename Machine<Program>::Thread;
    const Block block = unanchored.anchored();
    const Program program{arguments.header, arguments.words};
    PerThread<Thread> threads;
    Machine<Program> machine{block, program, threads, 0, 0, 0};
    machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
        const HtFrame& frame = arguments.header.frame;
        const u32 lane = number % Program::INTERLEAVED;
        thread.slots.stage = frame.first_stage + (number - lane) * frame.stage_bytes + lane * HT_VECTOR_BYTES;
    });
    machine.start();
    Interpreter<Word>{machine}.run();
}

}  // namespace ht

#endif
