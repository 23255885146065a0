//! Replies as Lua values, and Lua values as replies, by Redis's rules.

use holdover_resp::{Frame, Protocol, Reply};

use super::MAX_DEPTH;
use super::stack::{Index, Raise, Stack, Type};

/// Pushes a reply that was written in `protocol`.
pub fn push_frame(stack: &mut Stack, frame: &Frame, protocol: Protocol) -> Result<(), Raise> {
    let tagged = |stack: &mut Stack, tag, text: &[u8]| {
        stack.push_text(text);
        stack.wrap(tag)
    };
    match frame {
        Frame::Bulk(text) => stack.push_text(text),
        Frame::Integer(number) => stack.push_number(*number as f64),
        Frame::Boolean(truth) => stack.push_boolean(*truth),
        Frame::Null | Frame::NullArray if protocol == Protocol::Resp2 => stack.push_boolean(false),
        Frame::Null | Frame::NullArray => stack.push_nil(),
        Frame::Simple(text) => tagged(stack, "ok", text),
        Frame::Error(text) => tagged(stack, "err", text),
        Frame::BigNumber(digits) => tagged(stack, "big_number", digits),
        Frame::Double(text) => {
            stack.push_number(crate::args::float(text).unwrap_or(f64::NAN));
            stack.wrap("double")
        }
        Frame::Verbatim(_) => {
            let table = tagged(stack, "string", frame.as_bytes().unwrap_or_default());
            stack.push_text("txt");
            stack.set_field(table, "format");
            stack.wrap("verbatim_string")
        }
        Frame::Array(items) | Frame::Push(items) => {
            stack.make_room()?;
            let table = stack.push_table(items.len());
            for (at, item) in items.iter().enumerate() {
                push_frame(stack, item, protocol)?;
                stack.set_item(table, at + 1);
            }
            table
        }
        Frame::Map(items) | Frame::Set(items) => {
            stack.make_room()?;
            let (table, is_map) = (stack.push_table(0), matches!(frame, Frame::Map(_)));
            for entry in items.chunks(if is_map { 2 } else { 1 }) {
                push_frame(stack, &entry[0], protocol)?;
                push_frame(
                    stack,
                    entry.get(1).unwrap_or(&Frame::Boolean(true)),
                    protocol,
                )?;
                stack.set_pair(table)?;
            }
            stack.wrap(if is_map { "map" } else { "set" })
        }
    };
    Ok(())
}

/// Writes a script's result. `protocol` is the one that the script chose.
pub fn write_reply(
    stack: &mut Stack,
    value: Index,
    reply: &mut Reply,
    protocol: Protocol,
    max_bytes: usize,
) -> Result<(), &'static str> {
    let max_len = reply.len().saturating_add(max_bytes);
    Writer {
        reply,
        protocol,
        max_len,
    }
    .value(stack, value, 0)
}

struct Writer<'a> {
    reply: &'a mut Reply,
    protocol: Protocol,
    /// A table can hold another many times over, so a small result can make a huge reply.
    max_len: usize,
}

impl Writer<'_> {
    fn value(&mut self, stack: &mut Stack, at: Index, depth: usize) -> Result<(), &'static str> {
        if self.reply.len() > self.max_len {
            return Err("OOM Script's reply is larger than script-memory");
        }
        match stack.type_of(at) {
            Type::Text => self.reply.bulk_or_null(stack.text(at)),
            Type::Number => self.reply.integer(stack.number(at).map_or(0, truncate)),
            Type::Boolean if self.protocol == Protocol::Resp3 => {
                self.reply.boolean(stack.is_true(at))
            }
            Type::Boolean if stack.is_true(at) => self.reply.integer(1),
            Type::Table if depth >= MAX_DEPTH || stack.make_room().is_err() => {
                return Err("ERR reached lua stack limit");
            }
            Type::Table => {
                let top = stack.top();
                if !self.tagged(stack, at, depth + 1)? {
                    self.array(stack, at, depth + 1)?;
                }
                stack.truncate(top);
            }
            _ => self.reply.null(),
        }
        Ok(())
    }

    /// Writes a table such as `{ ok = "fine" }`, and says whether it was one.
    fn tagged(
        &mut self,
        stack: &mut Stack,
        table: Index,
        depth: usize,
    ) -> Result<bool, &'static str> {
        let top = stack.top();
        for tag in [
            "err",
            "ok",
            "double",
            "big_number",
            "verbatim_string",
            "map",
            "set",
        ] {
            stack.truncate(top);
            let at = stack.push_field(table, tag);
            let text = stack.text(at).unwrap_or_default();
            match (stack.type_of(at), tag) {
                (Type::Nil, _) => continue,
                (Type::Text, "err") => self.reply.error(text),
                (Type::Text, "ok") => self.reply.simple(text),
                (Type::Number, "double") => self.reply.double(stack.number(at).unwrap_or_default()),
                (Type::Text, "big_number") => self.reply.big_number(&on_one_line(text)),
                (Type::Table, "verbatim_string") if self.verbatim(stack, at) => {}
                (Type::Table, "map" | "set") => self.pairs(stack, at, tag == "map", depth)?,
                _ => continue,
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn verbatim(&mut self, stack: &Stack, table: Index) -> bool {
        let [Some(format), Some(text)] =
            ["format", "string"].map(|name| stack.text(stack.push_field(table, name)))
        else {
            return false;
        };
        self.reply.verbatim_as(
            std::array::from_fn(|at| *format.get(at).unwrap_or(&b' ')),
            text,
        );
        true
    }

    fn pairs(
        &mut self,
        stack: &mut Stack,
        table: Index,
        with_values: bool,
        depth: usize,
    ) -> Result<(), &'static str> {
        let (mark, mut len) = (self.reply.mark(), 0);
        stack.for_each_pair(table, |stack, key| {
            len += 1;
            (key..=key + Index::from(with_values)).try_for_each(|at| self.value(stack, at, depth))
        })?;
        if with_values {
            self.reply.insert_map(mark, len)
        } else {
            self.reply.insert_set(mark, len)
        }
        Ok(())
    }

    /// The items up to the first nil.
    fn array(&mut self, stack: &mut Stack, table: Index, depth: usize) -> Result<(), &'static str> {
        let mark = self.reply.mark();
        for len in 0.. {
            let item = stack.push_item(table, len + 1);
            if stack.type_of(item) == Type::Nil {
                self.reply.insert_array(mark, len);
                break;
            }
            self.value(stack, item, depth)?;
            stack.truncate(item - 1);
        }
        Ok(())
    }
}

/// As C's cast does on x86-64, where whatever is out of range gives the least integer.
pub fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 {
        number as i64
    } else {
        i64::MIN
    }
}

fn on_one_line(text: &[u8]) -> Vec<u8> {
    text.iter()
        .map(|byte| if b"\r\n".contains(byte) { b' ' } else { *byte })
        .collect()
}

/// The length of a table as an array, and how many items it has; `None` unless every key is a
/// positive whole number.
pub fn array_shape(stack: &mut Stack, table: Index) -> Option<(usize, usize)> {
    let (mut len, mut count) = (0, 0);
    let walked = stack.for_each_pair(table, |stack, key| {
        let number = stack
            .number(key)
            .filter(|number| *number >= 1.0 && f64::from(*number as i32) == *number)
            .ok_or(())?;
        (len, count) = (len.max(number as usize), count + 1);
        Ok::<_, ()>(())
    });
    walked.ok().map(|()| (len, count))
}
