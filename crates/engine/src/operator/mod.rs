//! What an operator asks of a node.

pub mod readiness;
