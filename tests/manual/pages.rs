//! The pages that have Rust in them.
#![cfg(doctest)]

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/operations.md")]
mod operations {}

#[doc = include_str!("../../docs/expressions.md")]
mod expressions {}

#[doc = include_str!("../../docs/migrating.md")]
mod migrating {}

#[doc = include_str!("../../docs/frameworks.md")]
mod frameworks {}

#[doc = include_str!("../../docs/kernels.md")]
mod kernels {}

#[doc = include_str!("../../docs/models.md")]
mod models {}

#[doc = include_str!("../../docs/formats.md")]
mod formats {}
