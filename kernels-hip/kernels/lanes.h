// The few elements that a thread handles at a time, packed in registers as they are in memory.
#ifndef HIP_TENSOR_LANES_H
#define HIP_TENSOR_LANES_H

#include "block.h"

namespace ht {

// COUNT elements of WIDTH bytes.
template <int WIDTH, int COUNT>
struct Lanes {
    static constexpr int BYTES = WIDTH * COUNT;
    static constexpr int ACCESS = LEAST<BYTES, HT_CHUNK_BYTES>;
    static constexpr int WORDS = (BYTES + 3) / 4;

    u32 word[WORDS] = {};

    // The `k`th piece of PIECE bytes.
    template <int PIECE = WIDTH>
    HT_INLINE Held<PIECE> get(int k) const {
        const u32* at = word + k * PIECE / 4;
        if constexpr (PIECE == 16) {
            return u32x4{at[0], at[1], at[2], at[3]};
        } else if constexpr (PIECE == 8) {
            return at[0] | u64(at[1]) << 32;
        } else {
            return Stored<PIECE>(at[0] >> k * PIECE % 4 * 8);
        }
    }

    // Element `k` in the low bytes, with anything above it.
    HT_INLINE Held<WIDTH> get_unmasked(int k) const {
        if constexpr (WIDTH < 4) return word[k * WIDTH / 4] >> k * WIDTH % 4 * 8;
        return get(k);
    }

    // Sets a piece that is still zero, to a value that fits it.
    template <int PIECE = WIDTH>
    HT_INLINE void put(int k, Held<PIECE> value) {
        u32* at = word + k * PIECE / 4;
        if constexpr (PIECE == 16) {
            at[0] = value.x, at[1] = value.y, at[2] = value.z, at[3] = value.w;
        } else if constexpr (PIECE == 8) {
            at[0] = u32(value), at[1] = u32(value >> 32);
        } else {
            at[0] += value << k * PIECE % 4 * 8;
        }
    }

    // Element `k` is the WIDTH bytes of `element(k)` from its byte FIRST on.
    template <int FIRST = 0, class Element>
    HT_INLINE static Lanes from(Element element) {
        Lanes lanes;
        if constexpr (WIDTH < 4 && BYTES >= 4) {
            const auto pair = [&](int k) { return pair_up<WIDTH, FIRST>(element(2 * k), element(2 * k + 1)); };
            HT_EACH_OF(k, WORDS) lanes.word[k] = WIDTH == 2 ? pair(k) : pair_up<2>(pair(2 * k), pair(2 * k + 1));
        } else if constexpr (FIRST > 0) {
            HT_EACH_OF(k, COUNT) lanes.put(k, Stored<WIDTH>(element(k) >> 8 * FIRST));
        } else {
            HT_EACH_OF(k, COUNT) lanes.put(k, Stored<WIDTH>(element(k)));
        }
        return lanes;
    }

    HT_INLINE static Lanes splat(Stored<WIDTH> element) {
        Lanes lanes;
        if constexpr (WIDTH < 4 && BYTES >= 4) {
            HT_EACH_OF(k, WORDS) lanes.word[k] = element * (WIDTH == 1 ? EACH_BYTE : 0x00010001u);
        } else {
            HT_EACH_OF(k, COUNT) lanes.put(k, element);
        }
        return lanes;
    }

    // Loads from a multiple of ACCESS, through `fetch`, which gives the ACCESS bytes at such an address.
    template <class Address, class Fetch>
    HT_INLINE static Lanes load(Address address, Fetch fetch) {
        Lanes lanes;
        HT_EACH_OF(k, BYTES / ACCESS) lanes.template put<ACCESS>(k, fetch(address + k * ACCESS));
        return lanes;
    }

    struct FromDevice {
        HT_INLINE Stored<ACCESS> operator()(u64 address) const { return global<Stored<ACCESS>>(address); }
    };

    HT_INLINE static Lanes load(u64 address) { return load(address, FromDevice()); }

    template <int DROPPED>
    HT_INLINE void drop_words_if(bool wanted) {
        HT_EACH_OF(k, WORDS - DROPPED) {
            // Choosing between the two places instead would put the array in scratch memory.
            const u32 near = word[k], far = word[k + DROPPED];
            word[k] = wanted ? far : near;
        }
    }

    template <int DROPPED>
    HT_INLINE void drop_bytes() {
        HT_EACH_OF(k, WORDS) {
            const u64 low = k + DROPPED / 4 < WORDS ? word[(k + DROPPED / 4) % WORDS] : 0;
            word[k] = u32((low | u64(word[(k + 1) % WORDS]) << 32) >> DROPPED % 4 * 8);
        }
    }

    // Stores the first `bytes`, which stay within an aligned stretch of BYTES, in a few aligned pieces: rising
    // in size up to an aligned address, then falling.
    template <int PIECE = WIDTH>
    HT_INLINE void store_part(u64& address, u32& bytes) {
        const auto store_piece = [&] {
            global<Stored<PIECE>>(address) = Stored<PIECE>(get<PIECE>(0));
            drop_bytes<PIECE>();
            address += PIECE, bytes -= PIECE;
        };
        if constexpr (2 * PIECE < BYTES) {
            if ((address & PIECE) && bytes >= PIECE) store_piece();
            store_part<2 * PIECE>(address, bytes);
        }
        if (bytes & PIECE) store_piece();
    }

    HT_INLINE void swap_halves_if(bool wanted) {
        HT_EACH_OF(k, WORDS / 2) {
            const u32 low = word[k], high = word[k + WORDS / 2];
            word[k] = wanted ? high : low, word[k + WORDS / 2] = wanted ? low : high;
        }
    }

    // Whether `load_shifted` is worth its second load from device memory.
    static constexpr bool SHIFTS = WIDTH <= HT_NARROW_WIDTH && BYTES >= 4;

    // Loads from any multiple of WIDTH. It reads up to ACCESS bytes on either side.
    template <class Address, class Fetch>
    HT_INLINE static Lanes load_shifted(Address address, Fetch fetch) {
        const u32 excess = u32(address) & (ACCESS - WIDTH);
        Lanes<4, (BYTES + ACCESS) / 4> wide;
        HT_EACH_OF(k, BYTES / ACCESS + 1) wide.template put<ACCESS>(k, fetch(address - excess + k * ACCESS));
        if constexpr (ACCESS > 8) wide.template drop_words_if<2>(excess & 8);
        if constexpr (ACCESS > 4) wide.template drop_words_if<1>(excess & 4);
        Lanes lanes;
        HT_EACH_OF(k, WORDS) lanes.word[k] = u32((u64(wide.word[k + 1]) << 32 | wide.word[k]) >> excess % 4 * 8);
        return lanes;
    }

    HT_INLINE Lanes reversed() const {
        Lanes lanes;
        HT_EACH_OF(k, WORDS) {
            const u32 last = word[WORDS - 1 - k], halves = last << 16 | last >> 16;
            lanes.word[k] = WIDTH == 2 ? halves : (halves & 0x00ff00ff) << 8 | (halves >> 8 & 0x00ff00ff);
        }
        return lanes;
    }

    // Loads the first `count` elements, each from its own address. The rest repeat the last, which
    // saves a branch for each.
    template <class Address>
    HT_INLINE static Lanes load_each(int count, Address address) {
        return from([&](int k) { return global<Stored<WIDTH>>(address(least<u32>(k, count - 1))); });
    }
};

// Where one chunk of the output lies.
struct OutputChunk {
    u64 address;
    i64 stride;
    int count;
    // Whether the chunk is whole, packed and aligned.
    bool is_vector;

    template <int WIDTH, int COUNT>
    HT_INLINE Lanes<WIDTH, COUNT> load() const {
        if (is_vector) return Lanes<WIDTH, COUNT>::load(address);
        return Lanes<WIDTH, COUNT>::load_each(count, [&](u32 k) { return address + k * stride; });
    }

    // For an output with gaps.
    HT_INLINE void prefetch_each(int lanes) const {
        HT_NO_UNROLL for (int k = 0; k < least(count, lanes); ++k) prefetch(address + k * stride);
    }

    template <int WIDTH, int COUNT>
    HT_INLINE void store(const Lanes<WIDTH, COUNT>& lanes) const {
        if (is_vector) {
            global<Stored<WIDTH * COUNT>>(address) = lanes.template get<WIDTH * COUNT>(0);
            return;
        }
        u64 next = address;
        HT_EACH_OF(k, COUNT) {
            if (k < count) global<Stored<WIDTH>>(next) = Stored<WIDTH>(lanes.get(k));
            next += stride;
        }
    }

    // The same for a chunk that is not a vector, in a fifth of the code.
    template <int WIDTH, int COUNT>
    HT_INLINE void store_in_turn(Lanes<WIDTH, COUNT> lanes) const {
        HT_NO_UNROLL for (int k = 0; k < count; ++k, lanes.template drop_bytes<WIDTH>()) {
            global<Stored<WIDTH>>(address + k * stride) = Stored<WIDTH>(lanes.get(0));
        }
    }

    // For a packed chunk that is short, but lies within an aligned one.
    template <int WIDTH, int COUNT>
    HT_INLINE void store_packed_part(Lanes<WIDTH, COUNT> lanes) const {
        u64 next = address;
        u32 bytes = count * WIDTH;
        lanes.store_part(next, bytes);
    }
};

// The elements in a chunk: one store's worth, unless that would make the reads too long.
template <class Formula>
constexpr int LANES = LEAST<HT_CHUNK_BYTES / Formula::OUT, HT_READ_BYTES / Formula::IN>;

}  // namespace ht

#endif
