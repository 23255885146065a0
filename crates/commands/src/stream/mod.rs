//! Streams, without consumer groups.

mod id;
mod read;
mod write;

use crate::{Class, Command, Keys};

const XADD_CLASS: Class = Class::ByArguments(
    write::xadd_class,
    "Decision with `NOMKSTREAM`, otherwise Write",
);

pub const COMMANDS: &[Command] = &[
    Command::new("xadd", -5, Keys::FIRST, XADD_CLASS, write::xadd),
    Command::new("xdel", -3, Keys::FIRST, Class::Write, write::xdel).frees(),
    Command::new("xdelex", -5, Keys::FIRST, Class::Write, write::xdelex).frees(),
    Command::new("xlen", 2, Keys::FIRST, Class::Read, read::xlen),
    Command::new("xrange", -4, Keys::FIRST, Class::Read, read::xrange),
    Command::new(
        "xread",
        -4,
        Keys::Find(read::xread_keys),
        Class::Read,
        read::xread,
    )
    .blocking(),
    Command::new("xrevrange", -4, Keys::FIRST, Class::Read, read::xrevrange),
    Command::new("xsetid", -3, Keys::FIRST, Class::Decision, write::xsetid),
    Command::new("xtrim", -4, Keys::FIRST, Class::Write, write::xtrim).frees(),
];
