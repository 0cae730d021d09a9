// The few elements that a thread handles at a time, packed in registers as they are in memory.
#ifndef HIP_TENSOR_ITEMS_H
#define HIP_TENSOR_ITEMS_H

#include "block.h"

namespace ht {

// The items that a thread computes at a time: one store's worth, unless that would make its reads too long.
HT_INLINE constexpr int items_per_thread(int output_width, int input_width) {
    return least(HT_VECTOR_BYTES / output_width, HT_READ_BYTES / input_width);
}

template <class Formula>
constexpr int ITEMS = items_per_thread(Formula::OUT, Formula::IN);

// Whether misaligned items are better read from device memory by `Items::load_shifted` than one at a time.
HT_INLINE constexpr bool is_worth_shifting(int width, int count) {
    return width <= HT_NARROW_WIDTH && width * count >= 4;
}

// COUNT elements of WIDTH bytes.
template <int WIDTH, int COUNT>
struct Items {
    static constexpr int BYTES = WIDTH * COUNT;
    static constexpr int ACCESS = least(BYTES, HT_VECTOR_BYTES);
    static constexpr int WORDS = (BYTES + 3) / 4;

    u32 word[WORDS] = {};

    // The `k`th piece of PIECE bytes.
    template <int PIECE = WIDTH>
    HT_INLINE Held<PIECE> get(int k) const {
        [[maybe_unused]] const u32* at = word + k * PIECE / 4;
        if constexpr (HT_IS_VECTORISED) {
            Stored<PIECE> piece;
            __builtin_memcpy(&piece, reinterpret_cast<const u8*>(word) + k * PIECE, PIECE);
            return piece;
        } else if constexpr (PIECE == 16) {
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
    HT_INLINE static Items from(Element element) {
        Items items;
        if constexpr (HT_IS_VECTORISED && WIDTH < 4) {
            Stored<WIDTH> elements[COUNT];
            HT_VECTORISE for (int k = 0; k < COUNT; ++k) elements[k] = Stored<WIDTH>(element(k) >> 8 * FIRST);
            __builtin_memcpy(items.word, elements, BYTES);
        } else if constexpr (WIDTH < 4 && BYTES >= 4) {
            const auto pair = [&](int k) { return pair_up<WIDTH, FIRST>(element(2 * k), element(2 * k + 1)); };
            HT_EACH_OF(k, WORDS) items.word[k] = WIDTH == 2 ? pair(k) : pair_up<2>(pair(2 * k), pair(2 * k + 1));
        } else if constexpr (FIRST > 0) {
            HT_EACH_OF(k, COUNT) items.put(k, Stored<WIDTH>(element(k) >> 8 * FIRST));
        } else {
            HT_EACH_OF(k, COUNT) items.put(k, Stored<WIDTH>(element(k)));
        }
        return items;
    }

    HT_INLINE static Items splat(Stored<WIDTH> element) {
        Items items;
        if constexpr (WIDTH < 4 && BYTES >= 4) {
            HT_EACH_OF(k, WORDS) items.word[k] = element * (WIDTH == 1 ? EACH_BYTE : 0x00010001u);
        } else {
            HT_EACH_OF(k, COUNT) items.put(k, element);
        }
        return items;
    }

    // Loads from a multiple of ACCESS, through `fetch`, which gives the ACCESS bytes at such an address.
    template <class Address, class Fetch>
    HT_INLINE static Items load(Address address, Fetch fetch) {
        Items items;
        HT_EACH_OF(k, BYTES / ACCESS) items.template put<ACCESS>(k, fetch(address + k * ACCESS));
        return items;
    }

    struct FromDevice {
        HT_INLINE Stored<ACCESS> operator()(u64 address) const { return global<Stored<ACCESS>>(address); }
    };

    HT_INLINE static Items load(u64 address) { return load(address, FromDevice()); }

    // These two shift the items towards the first, by a number of words or of bytes.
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

    // Loads from any multiple of WIDTH, by loading the aligned vectors around it and shifting.
    // It reads up to PIECE bytes on either side.
    template <int PIECE = ACCESS, class Address, class Fetch>
    HT_INLINE static Items load_shifted(Address address, Fetch fetch) {
        const u32 excess = u32(address) & (PIECE - WIDTH);
        Items<4, (BYTES + PIECE) / 4> wide;
        HT_EACH_OF(k, BYTES / PIECE + 1) wide.template put<PIECE>(k, fetch(address - excess + k * PIECE));
        if constexpr (PIECE > 8) wide.template drop_words_if<2>(excess & 8);
        if constexpr (PIECE > 4) wide.template drop_words_if<1>(excess & 4);
        Items items;
        HT_EACH_OF(k, WORDS) items.word[k] = u32((u64(wide.word[k + 1]) << 32 | wide.word[k]) >> excess % 4 * 8);
        return items;
    }

    // For narrow items only.
    HT_INLINE Items reversed() const {
        Items items;
        HT_EACH_OF(k, WORDS) {
            const u32 last = word[WORDS - 1 - k], halves = last << 16 | last >> 16;
            items.word[k] = WIDTH == 2 ? halves : (halves & 0x00ff00ff) << 8 | (halves >> 8 & 0x00ff00ff);
        }
        return items;
    }

    // Loads the first `count` elements, each from its own address. The rest repeat the last, which
    // saves a branch for each.
    template <class Address>
    HT_INLINE static Items load_each(int count, Address address) {
        return from([&](int k) { return global<Stored<WIDTH>>(address(least<u32>(k, count - 1))); });
    }
};

// Where one vector of the output lies.
struct OutputVector {
    u64 address;
    i64 stride;
    int count;
    // Whether the vector is whole, packed and aligned.
    bool is_whole;
    bool is_non_temporal = false;

    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> load() const {
        if (is_whole) return Items<WIDTH, COUNT>::load(address);
        return Items<WIDTH, COUNT>::load_each(count, [&](u32 k) { return address + k * stride; });
    }

    // For an output with gaps.
    HT_INLINE void prefetch_each(int items) const {
        HT_NO_UNROLL for (int k = 0; k < least(count, items); ++k) prefetch(address + k * stride);
    }

    template <int WIDTH, int COUNT>
    HT_INLINE void store(const Items<WIDTH, COUNT>& items) const {
        if (!is_whole) return store_each(items);
        const Stored<WIDTH * COUNT> vector = items.template get<WIDTH * COUNT>(0);
        if (is_non_temporal) return store_non_temporal(address, vector);
        global<Stored<WIDTH * COUNT>>(address) = vector;
    }

    template <int WIDTH, int COUNT>
    HT_INLINE void store_each(const Items<WIDTH, COUNT>& items) const {
        u64 next = address;
        HT_EACH_OF(k, COUNT) {
            if (k < count) global<Stored<WIDTH>>(next) = Stored<WIDTH>(items.get(k));
            next += stride;
        }
    }

    // The same for a vector that is not a vector, in a fifth of the code.
    template <int WIDTH, int COUNT>
    HT_INLINE void store_in_turn(Items<WIDTH, COUNT> items) const {
        HT_NO_UNROLL for (int k = 0; k < count; ++k, items.template drop_bytes<WIDTH>()) {
            global<Stored<WIDTH>>(address + k * stride) = Stored<WIDTH>(items.get(0));
        }
    }

    // For a packed vector that is short, but lies within an aligned one.
    template <int WIDTH, int COUNT>
    HT_INLINE void store_packed_part(Items<WIDTH, COUNT> items) const {
        u64 next = address;
        u32 bytes = count * WIDTH;
        // Rows are often a multiple of 8 bytes long.
        if constexpr (WIDTH * COUNT == HT_VECTOR_BYTES) {
            if (bytes == 8 && address % 8 == 0) return store_whole(address, items.template get<8>(0));
        }
        items.store_part(next, bytes);
    }
};

}  // namespace ht

#endif
