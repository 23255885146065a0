//! Commands on keys of any type, and on their deadlines.

use super::{Family, Form, shape, sorted, sorted_page};

pub const FAMILY: Family = Family {
    name: "keys",
    fill: &[],
    slots: &[],
    forms: &[
        Form::new("SET {key} {text}").weight(40),
        Form::new("DEL +({key})").weight(4),
        Form::new("UNLINK +({key})").weight(2),
        Form::new("EXISTS +({key})"),
        Form::new("TOUCH +({key})"),
        Form::new("TYPE {key}"),
        Form::new("OBJECT (ENCODING|IDLETIME|REFCOUNT|NOTHING) {key}").compare_by(shape),
        Form::new("RENAME {key} {key}"),
        Form::new("RENAMENX {key} {key}"),
        Form::new("COPY {key} {key} [DB {db}] [REPLACE]"),
        Form::new("MOVE {key} {db}"),
        Form::new("DUMP {key}").compare_by(shape),
        Form::new(
            "RESTORE {key} (0|-1|x) junk [REPLACE] [ABSTTL] [IDLETIME (1|-1)] [FREQ (5|256)]",
        )
        .unspoiled(),
        Form::new("RESTORE-ASKING {key} (0|-1) junk [REPLACE]").unspoiled(),
        Form::new("KEYS {pattern}").compare_by(sorted),
        Form::new("SCAN 0 COUNT 100000 [MATCH {pattern}] [TYPE (string|HASH|zset|nothing)]")
            .compare_by(sorted_page)
            .unspoiled(),
        Form::new("SCAN (x|-1|0 COUNT (0|x)|0 MATCH|0 NOVALUES)")
            .unspoiled()
            .weight(3),
        Form::new("RANDOMKEY").compare_by(shape),
        Form::new("DBSIZE"),
        Form::new("FLUSHDB [SYNC|ASYNC]").weight(1),
        Form::new("FLUSHALL [SYNC|ASYNC]").weight(1),
        Form::new("SWAPDB {db} {db}").weight(3),
        Form::new("EXPIRE {key} {seconds} [NX|XX|GT|LT]"),
        Form::new("PEXPIRE {key} {millis} [NX|XX|GT|LT]"),
        Form::new("PEXPIRE {key} 1").expires(|args| vec![b"EXISTS".to_vec(), args[1].clone()]),
        Form::new("EXPIREAT {key} {at_seconds} [NX|XX|GT|LT]"),
        Form::new("PEXPIREAT {key} {at_millis} [+(NX|XX|GT|LT)]"),
        Form::new("PERSIST {key}"),
        Form::new("TTL {key}").times(1000),
        Form::new("PTTL {key}").times(1),
        Form::new("EXPIRETIME {key}").times(1000),
        Form::new("PEXPIRETIME {key}").times(1),
    ],
};
