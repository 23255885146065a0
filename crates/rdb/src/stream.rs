//! Streams. Entries are grouped in nodes: a listpack that starts with a list of field names, under
//! an id from which the entries give their distance.

use holdover_keyspace::value::{Element, Stream, StreamEntry, StreamId};

use crate::encode::{length, string};
use crate::error::{Fault, Result};
use crate::format::layout;
use crate::input::Input;
use crate::listpack::{self, Builder, Cells};

const DELETED: i64 = 1;
/// The entry has the node's field names, and stores only its values.
const SAME_NAMES: i64 = 2;
/// Redis's default limits for a node.
const NODE_ENTRIES: usize = 100;
const NODE_BYTES: usize = 4096;

const NO_ID: StreamId = StreamId { ms: 0, seq: 0 };
const MALFORMED: Fault = Fault::Corrupt("a stream is malformed");

pub(crate) fn decode(input: &mut Input, kind: u8) -> Result<Stream> {
    let mut stream = Stream::default();
    for _ in 0..input.length()? {
        let base = u128::from_be_bytes(input.string()?.try_into().map_err(|_| MALFORMED)?);
        let base = StreamId {
            ms: (base >> 64) as u64,
            seq: base as u64,
        };
        decode_node(listpack::cells(input.string()?)?, base, &mut stream)?;
    }
    let (count, last_id) = (input.length()?, decode_id(input)?);
    let (mut max_deleted_id, mut entries_added) = (NO_ID, count);
    if kind >= layout::STREAM_2 {
        let _first_id = decode_id(input)?;
        (max_deleted_id, entries_added) = (decode_id(input)?, input.length()?);
    }
    if count != stream.len() as u64 || last_id < stream.last_id() || entries_added < count {
        return Err(MALFORMED);
    }
    stream.set_history(last_id, entries_added, max_deleted_id);
    if input.length()? > 0 {
        return Err(Fault::Unsupported(
            "a stream with consumer groups".to_owned(),
        ));
    }
    if kind >= layout::STREAM_4 {
        // The limits, the producers and the counters of idempotent writes.
        input.skip_lengths(2)?;
        if input.length()? > 0 {
            return Err(Fault::Unsupported(
                "a stream with idempotent producers".to_owned(),
            ));
        }
        input.skip_lengths(2)?;
    }
    Ok(stream)
}

fn decode_id(input: &mut Input) -> Result<StreamId> {
    Ok(StreamId {
        ms: input.length()?,
        seq: input.length()?,
    })
}

fn decode_node(mut cells: Cells, base: StreamId, stream: &mut Stream) -> Result<()> {
    let (_live, _deleted) = (cells.expect()?, cells.expect()?);
    let name_count = cells.expect()?.integer()?;
    let names = (0..name_count)
        .map(|_| Ok(cells.expect()?.element()))
        .collect::<Result<Vec<Element>>>()?;
    let _terminator = cells.expect()?;
    let mut fields = Vec::new();
    while let Some(flags) = cells.advance()? {
        let flags = flags.integer()?;
        let ms = base.ms.wrapping_add_signed(cells.expect()?.integer()?);
        let seq = base.seq.wrapping_add_signed(cells.expect()?.integer()?);
        let has_same_names = flags & SAME_NAMES != 0;
        fields.clear();
        for index in 0..if has_same_names {
            name_count
        } else {
            cells.expect()?.integer()?
        } {
            fields.push(if has_same_names {
                names[index as usize]
            } else {
                cells.expect()?.element()
            });
            fields.push(cells.expect()?.element());
        }
        let _cell_count = cells.expect()?;
        let flat: Vec<&[u8]> = fields.iter().map(|field| &field[..]).collect();
        if flags & DELETED == 0 && (flat.is_empty() || !stream.append(StreamId { ms, seq }, &flat))
        {
            return Err(MALFORMED);
        }
    }
    Ok(())
}

/// Whether only the newest servers can read what [`encode`] writes.
pub(crate) fn needs_newest(stream: &Stream) -> bool {
    let mut fields = stream.iter().flat_map(|entry| entry.fields());
    fields.any(|(name, value)| {
        listpack::has_new_form(name.len()) || listpack::has_new_form(value.len())
    })
}

/// Returns the layout that it chose.
pub(crate) fn encode(out: &mut Vec<u8>, stream: &Stream) -> u8 {
    // The number of nodes is known afterwards, so it takes the form of a fixed width.
    out.extend_from_slice(&[0x80, 0, 0, 0, 0]);
    let (count_at, mut node_count) = (out.len() - 4, 0_u32);
    let (mut entries, mut node) = (stream.iter().peekable(), Vec::new());
    let size = |entry: &StreamEntry| {
        entry
            .fields()
            .map(|(name, value)| name.len() + value.len())
            .sum::<usize>()
    };
    while let Some(first) = entries.next() {
        let mut bytes = size(&first);
        node.clear();
        node.push(first);
        while let Some(entry) = entries.next_if(|entry| {
            bytes += size(entry);
            node.len() < NODE_ENTRIES && bytes <= NODE_BYTES
        }) {
            node.push(entry);
        }
        encode_node(out, &node);
        node_count += 1;
    }
    out[count_at..][..4].copy_from_slice(&node_count.to_be_bytes());
    length(out, stream.len() as u64);
    encode_id(out, stream.last_id());
    let has_history =
        stream.entries_added() != stream.len() as u64 || stream.max_deleted_id() != NO_ID;
    if has_history {
        encode_id(out, stream.first_id().unwrap_or(NO_ID));
        encode_id(out, stream.max_deleted_id());
        length(out, stream.entries_added());
    }
    let consumer_groups = 0;
    length(out, consumer_groups);
    if has_history {
        layout::STREAM_2
    } else {
        layout::STREAM_1
    }
}

fn encode_id(out: &mut Vec<u8>, id: StreamId) {
    length(out, id.ms);
    length(out, id.seq);
}

fn encode_node(out: &mut Vec<u8>, entries: &[StreamEntry]) {
    let (first, mut pack) = (&entries[0], Builder::new());
    for count in [entries.len(), 0, first.fields().len()] {
        pack.integer(count as i64);
    }
    first.fields().for_each(|(name, _)| pack.text(&name));
    pack.integer(0);
    for entry in entries {
        let has_same_names = entry.fields().len() == first.fields().len()
            && entry
                .fields()
                .zip(first.fields())
                .all(|(own, firsts)| *own.0 == *firsts.0);
        let count = entry.fields().len() as i64;
        pack.integer(if has_same_names { SAME_NAMES } else { 0 });
        pack.integer(entry.id.ms.wrapping_sub(first.id.ms) as i64);
        pack.integer(entry.id.seq.wrapping_sub(first.id.seq) as i64);
        if !has_same_names {
            pack.integer(count);
        }
        for (name, value) in entry.fields() {
            if !has_same_names {
                pack.text(&name);
            }
            pack.text(&value);
        }
        pack.integer(if has_same_names {
            count + 3
        } else {
            2 * count + 4
        });
    }
    string(
        out,
        &(u128::from(first.id.ms) << 64 | u128::from(first.id.seq)).to_be_bytes(),
    );
    string(out, &pack.finish());
}
