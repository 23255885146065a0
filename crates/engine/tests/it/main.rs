mod beside_redis;
mod limits;
mod observing;
mod persistence;
mod settings;
mod support;
mod time;
mod waiting;
