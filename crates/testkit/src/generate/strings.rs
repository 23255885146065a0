//! String commands.

use super::{Family, Form, pick};

pub const FAMILY: Family = Family {
    name: "strings",
    fill: &["SET", "1"],
    slots: &[
        // The first two are those of "abc".
        ("digest", |rng| pick(rng, &["78af5f94892f3950", "78AF5F94892F3950", "0000000000000000", "abc"])),
        ("offset", |rng| pick(rng, &["0", "1", "3", "20", "300", "-1", "536870912"])),
    ],
    forms: &[
        Form::new("GET {key}").weight(20),
        Form::new("MGET +({key})"),
        Form::new("STRLEN {key}"),
        Form::new("DIGEST {key}"),
        Form::new("GETRANGE {key} ({index}|{integer}) ({index}|{integer})"),
        Form::new("SUBSTR {key} {index} {index}"),
        Form::new("LCS {key} {key} [LEN] [IDX] [MINMATCHLEN {index}] [WITHMATCHLEN]"),
        Form::new("SET {key} ({text}|{integer}|abc)").weight(30),
        Form::new(
            "SET {key} {text} [NX|XX|IFEQ (abc|{text})|IFNE (abc|{text})] [GET] \
             [EX {seconds}|PX {millis}|EXAT {at_seconds}|PXAT {at_millis}|KEEPTTL]",
        )
        .weight(40),
        Form::new("SET {key} {text} +(NX|XX|GET|KEEPTTL|PERSIST|IFEQ a|IFNE a|EX {seconds}|PX {millis})"),
        Form::new("SET {key} {text} (IFDEQ|IFDNE) {digest}"),
        // Given `GET` and a malformed digest, Redis sends two replies.
        Form::new("SET {key} {text} (IFDEQ|IFDNE) 78af5f94892f3950 GET").unspoiled(),
        Form::new("SETEX {key} {seconds} {text}"),
        Form::new("PSETEX {key} {millis} {text}"),
        Form::new("SETNX {key} {text}"),
        Form::new("GETSET {key} {text}"),
        Form::new("MSET +({key} {text})"),
        Form::new("MSETNX +({key} {text})"),
        Form::new("MSETEX #({key} {text}) [NX|XX] [EX {seconds}|PX {millis}|EXAT 7000000000|PXAT 7000000000250|KEEPTTL]"),
        Form::new("GETEX {key} [EX {seconds}|PX {millis}|EXAT {at_seconds}|PXAT {at_millis}|PERSIST]"),
        Form::new("GETEX {key} +(PERSIST|KEEPTTL|EX {seconds}|GET)").weight(3),
        Form::new("GETDEL {key}"),
        Form::new("DELEX {key} [IFEQ (abc|{text})|IFNE {text}|IFDEQ {digest}|IFDNE {digest}]"),
        Form::new("APPEND {key} {text}"),
        Form::new("SETRANGE {key} {offset} {text}"),
        Form::new("INCR {key}"),
        Form::new("DECR {key}"),
        Form::new("INCRBY {key} {integer}"),
        Form::new("DECRBY {key} {integer}"),
        Form::new("INCRBYFLOAT {key} {float}").weight(20),
        Form::new(
            "INCREX {key} ([BYINT {integer}] [LBOUND {integer}] [UBOUND {integer}]|BYFLOAT {float} [LBOUND {float}] [UBOUND {float}]) \
             [SATURATE] [(EX {seconds}|PXAT {at_millis}|PERSIST) [ENX]]",
        )
        .weight(30),
    ],
};
