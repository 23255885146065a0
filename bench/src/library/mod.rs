//! The library beside the in-process caches of Rust.

mod commands;
mod hit_rate;
mod speed;
mod subjects;

pub use commands::SUITE as COMMANDS;
pub use hit_rate::SUITE as HIT_RATE;
pub use speed::SUITE as SPEED;
