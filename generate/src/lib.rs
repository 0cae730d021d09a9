//! Greedy decoding of a Llama-family language model, with no kernel of its own and no BLAS.
//!
//! `model.rs` has the equations. The manual's page `docs/models.md` says how to run it.
#![forbid(unsafe_code)]

mod checkpoint;
mod config;
mod decoder;
mod model;
mod seeded;
mod state;

pub use checkpoint::Checkpoint;
pub use config::{Config, read_text};
pub use decoder::Decoder;
pub use model::Model;
pub use seeded::seeded_weight;
