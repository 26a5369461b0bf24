//! Reading a fair part of a topic that is too busy to read whole, and saying how good that part is.

mod coverage;
mod sampler;
#[cfg(test)]
mod tests;

pub use coverage::Coverage;
pub use sampler::{Cost, Sampler};
