//! The cost model's numbers, each with its value on an H200.
//!
//! They were fitted so that the cheapest plan is as near the fastest as can be: on an H100, to some 40 plans for each
//! of over 2,000 cases, and from there on an H200, to 24 plans for each of 279. `scripts/fit_costs.py` does the same for another card.

/// Defines a struct of numbers, their values on an H200, and a way to reach each by name.
macro_rules! numbers {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $value:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub $field: f32,)*
        }

        impl $name {
            pub(super) const H200: Self = Self { $($field: $value,)* };

            pub(super) fn named(&mut self) -> impl Iterator<Item = (&'static str, &mut f32)> {
                [$((stringify!($field), &mut self.$field)),*].into_iter()
            }
        }
    };
}

numbers! {
    /// What each thing costs, as the bytes of memcpy traffic that would take as long. A run is a stretch of an
    /// operand that is contiguous in memory and that one block touches.
    Costs {
        /// Starting a run of an input. A run that starts within a cache line pays up to twice this.
        input_run: 17.0,
        /// The same for a run of the output.
        output_run: 10.0,
        /// A byte outside a run that shares a 256-byte granule with it.
        granule_byte: 0.03,
        /// A byte of an input that is read again, from the cache.
        repeated_byte: 0.061,
        /// The same where all of an operand is read again, so that the cache's own speed is the limit.
        restaged_byte: 0.3,
        /// A prefetched byte of the output, for each vector that its thread writes while the byte waits.
        held_byte: 0.024,
        /// Any byte, where the whole operation fits in the cache.
        cached_byte: 0.56,
        /// A sector of which a block writes only a part, so that it must first be read.
        split_sector: 170.0,
        /// A sector that a block writes whole, but in two stores.
        inner_split: 9.1,
        /// The share by which all traffic slows, for each 256 KB that a unit's blocks have in flight.
        crowding: 0.061,
        /// One instruction of one thread.
        instruction: 0.18,
        /// One pass of 32 threads over the banks of shared memory. A conflict takes another pass.
        bank_pass: 19.0,
        /// Each cache line that one access by 32 threads of the direct kernel touches.
        scattered_line: 14.0,
        /// The same for a striped load, whose lines are seldom in the first-level cache.
        stripe_line: 12.0,
        /// Each sector that 32 threads write an element at a time.
        scattered_sector: 40.0,
        /// A vector that a thread of the tile kernel loads or stores, with the look-up of its run.
        vector: 3.1,
        /// The life of a block that does nothing but wait for one load.
        latency: 4.2e6,
        /// What the tile kernel's barriers add to that life.
        tile_latency: 8.2e5,
        /// What it adds to wait for an index, and only then for the element that it names.
        index_latency: 2.4e6,
        /// What each vector adds that a thread of the tile kernel reads from the output.
        output_latency: 8.2e5,
        /// What each axis adds, while the tile kernel makes its tables.
        axis_latency: 3.5e5,
        /// What each instruction of a thread adds.
        instruction_latency: 2.6e4,
    }
}

numbers! {
    /// The instructions that a thread runs for each step of a kernel.
    Instructions {
        /// In the direct kernel: to move one vector.
        direct_vector: 26.0,
        /// In the direct kernel: to find where that vector lies, for each axis.
        direct_axis: 30.0,
        /// To shift a misaligned vector into place.
        shifted: 16.0,
        /// To load or store one element on its own.
        scattered: 6.9,
        /// To pass through the tile kernel's phases, whatever there is to do in them.
        tile_thread: 100.0,
        /// To make one entry of a tile's tables.
        entry: 150.0,
        /// To take one axis's index out of an entry's number.
        digit: 28.0,
        /// To copy one vector into shared memory.
        staged_vector: 20.0,
        /// To copy a stripe there, an element at a time.
        stripe: 170.0,
        /// To find and store one vector of the output.
        stored_vector: 29.0,
        /// To read one vector's items of one input from shared memory.
        read: 20.0,
        /// To look up where those items lie, if they are not evenly spaced.
        looked_up: 12.0,
        /// For each of those items that must be gathered singly.
        gathered: 3.5,
        /// To choose the types and the operation, for a vector that is not merely moved.
        computed_vector: 16.0,
        /// To convert and compute one of its items.
        computed_item: 4.6,
        /// The same for an item that goes through f64, or whose type is converted in software.
        emulated_item: 11.0,
    }
}
