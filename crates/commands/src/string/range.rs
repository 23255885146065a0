//! Parts of strings.

use holdover_keyspace::{LEAST_SHARED_BYTES, Ttl};

use crate::args::integer;
use crate::{Context, Error, Event};

/// The longest string, as in Redis.
pub const MAX_TEXT_LEN: usize = 512 << 20;

pub fn getrange(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (start, end) = (integer(args[2])?, integer(args[3])?);
    let text = ctx.view.text(args[1])?.unwrap_or_default();
    // Unlike a list's range, an end before the first byte means the first byte.
    let len = text.len() as i64;
    let from_start = |index: i64| if index < 0 { (index + len).max(0) } else { index.min(len) } as usize;
    let is_backwards = start < 0 && start > end;
    let part = text.get(from_start(start)..text.len().min(from_start(end) + 1));
    ctx.reply
        .bulk(part.filter(|_| !is_backwards).unwrap_or_default());
    Ok(())
}

pub fn append(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let len = ctx.view.text(args[1])?.map_or(0, <[u8]>::len);
    overwrite(ctx, args[1], len, len, args[2], "append")
}

pub fn setrange(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let offset =
        usize::try_from(integer(args[2])?).map_err(|_| Error::new("ERR offset is out of range"))?;
    let len = ctx.view.text(args[1])?.map_or(0, <[u8]>::len);
    if args[3].is_empty() {
        ctx.reply.count(len);
        return Ok(());
    }
    overwrite(ctx, args[1], len, offset, args[3], "setrange")
}

/// Puts `part` at `offset` in a string of `len` bytes, and replies with the new length.
fn overwrite(
    ctx: &mut Context,
    key: &[u8],
    len: usize,
    offset: usize,
    part: &[u8],
    event: &'static str,
) -> Result<(), Error> {
    let end = offset.saturating_add(part.len());
    if end > MAX_TEXT_LEN {
        return Err(Error::new(
            "ERR string exceeds maximum allowed size (proto-max-bulk-len)",
        ));
    }
    if len == 0 && offset == 0 {
        // A long part is then kept where it arrived.
        ctx.view.set_text(key, part, Ttl::Keep);
    } else if offset != len || len < LEAST_SHARED_BYTES || !ctx.view.try_append(key, part) {
        ctx.view.resize_text(key, len.max(end))?[offset..end].copy_from_slice(part);
    }
    ctx.changed(key, Event::string(event));
    ctx.reply.count(len.max(end));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::Harness;

    #[test]
    fn a_long_string_grows_without_its_copy() {
        let (mut node, mut wanted) = (Harness::new(), Vec::new());
        for round in 0..8 {
            let part = vec![round; 5000];
            node.run(&[&b"APPEND"[..], b"log", &part]);
            wanted.extend(part);
            if round == 3 {
                node.line("COPY log copy");
            }
        }
        let ending = |text: &[u8]| [b"\r\n", text, b"\r\n"].concat();
        assert!(node.run(&["GET", "log"]).ends_with(&ending(&wanted)));
        assert!(
            node.run(&["GET", "copy"])
                .ends_with(&ending(&wanted[..20_000]))
        );
    }
}
