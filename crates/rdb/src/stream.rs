//! Streams. Entries are grouped in nodes: a listpack that starts with a list of field names, under
//! an id from which the entries give their distance.

use holdover_keyspace::value::{Element, Stream, StreamId};

use crate::encode::{length, string};
use crate::error::{Fault, Result};
use crate::format::layout;
use crate::input::Input;
use crate::listpack::{self, Builder, Cells};

const DELETED: i64 = 1;
/// The entry has the node's field names, and stores only its values.
const SAME_NAMES: i64 = 2;
/// Redis's default limits for a node.
const NODE_ENTRIES: u8 = 100;
const NODE_BYTES: usize = 4096;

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
    let (mut max_deleted_id, mut entries_added) = (StreamId::MIN, count);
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

/// Returns the layout that it chose, and whether only the newest servers can read it.
pub(crate) fn encode(out: &mut Vec<u8>, stream: &Stream) -> (u8, bool) {
    // The number of nodes is known afterwards, so it takes the form of a fixed width.
    out.extend_from_slice(&[0x80, 0, 0, 0, 0]);
    let count_at = out.len() - 4;
    let (mut nodes, mut fields) = (Nodes::default(), Vec::new());
    for entry in stream.iter() {
        fields.clear();
        fields.extend(entry.fields());
        nodes.add(out, entry.id, &fields);
    }
    nodes.flush(out);
    out[count_at..][..4].copy_from_slice(&nodes.written.to_be_bytes());
    length(out, stream.len() as u64);
    encode_id(out, stream.last_id());
    let has_history =
        stream.entries_added() != stream.len() as u64 || stream.max_deleted_id() != StreamId::MIN;
    if has_history {
        encode_id(out, stream.first_id().unwrap_or(StreamId::MIN));
        encode_id(out, stream.max_deleted_id());
        length(out, stream.entries_added());
    }
    let consumer_groups = 0;
    length(out, consumer_groups);
    let kind = if has_history {
        layout::STREAM_2
    } else {
        layout::STREAM_1
    };
    (kind, nodes.pack.has_new_form)
}

fn encode_id(out: &mut Vec<u8>, id: StreamId) {
    length(out, id.ms);
    length(out, id.seq);
}

/// Packs entries into nodes, one after the other.
#[derive(Default)]
struct Nodes<'a> {
    written: u32,
    /// The open node, and the id and names of its first entry.
    pack: Builder,
    base: StreamId,
    names: Vec<Element<'a>>,
    entries: u8,
}

impl<'a> Nodes<'a> {
    fn add(&mut self, out: &mut Vec<u8>, id: StreamId, fields: &[(Element<'a>, Element<'a>)]) {
        let bytes: usize = fields
            .iter()
            .map(|(name, value)| name.len() + value.len())
            .sum();
        if self.entries == NODE_ENTRIES || self.pack.len() + bytes > NODE_BYTES {
            self.flush(out);
        }
        let (pack, count) = (&mut self.pack, fields.len() as i64);
        let names = || fields.iter().map(|(name, _)| name);
        if self.entries == 0 {
            self.base = id;
            self.names.clear();
            self.names.extend(names());
            pack.start();
            // The live entries, which `flush` fills in, and the deleted ones.
            [0, 0, count]
                .into_iter()
                .for_each(|number| pack.integer(number));
            names().for_each(|name| pack.text(name));
            pack.integer(0);
        }
        let has_same_names = names().eq(&self.names);
        pack.integer(if has_same_names { SAME_NAMES } else { 0 });
        pack.integer(id.ms.wrapping_sub(self.base.ms) as i64);
        pack.integer(id.seq.wrapping_sub(self.base.seq) as i64);
        if !has_same_names {
            pack.integer(count);
        }
        for (name, value) in fields {
            if !has_same_names {
                pack.text(name);
            }
            pack.text(value);
        }
        pack.integer(if has_same_names {
            count + 3
        } else {
            2 * count + 4
        });
        self.entries += 1;
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        if self.entries > 0 {
            string(
                out,
                &(u128::from(self.base.ms) << 64 | u128::from(self.base.seq)).to_be_bytes(),
            );
            string(out, self.pack.finish(std::mem::take(&mut self.entries)));
            self.written += 1;
        }
    }
}
