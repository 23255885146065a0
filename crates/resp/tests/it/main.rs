//! The wire format against its specification and against a real Redis.

mod frames;
mod numbers;
mod requests;
