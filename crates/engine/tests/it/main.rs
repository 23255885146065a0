mod beside_redis;
mod limits;
mod observing;
mod settings;
mod support;
mod time;
mod waiting;
