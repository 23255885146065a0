//! A request on its way through a session, and requests kept for later.

use std::ops::Range;

use holdover_keyspace::{KeyHash, Keyspace, Stripes};
use holdover_resp::Reply;
use smallvec::SmallVec;

use crate::catalog::Entry;

/// A request, with its command looked up.
#[derive(Clone, Copy)]
pub(crate) struct Incoming<'a> {
    /// `None` for a command that holdover does not implement.
    pub entry: Option<&'static Entry>,
    pub args: &'a [&'a [u8]],
    /// The request as a RESP array.
    pub raw: &'a [u8],
    /// The hash of `args[1]`, if it was taken already.
    pub first_hash: Option<KeyHash>,
}

impl<'a> Incoming<'a> {
    /// The command's name in lower case; empty if it is unknown.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.entry.map_or("", |entry| entry.name)
    }

    /// `stripes`, and those that it needs locked.
    pub fn add_stripes(&self, keyspace: &Keyspace, stripes: Stripes) -> Stripes {
        if self.entry.is_some_and(|entry| entry.flags.locks_all) {
            return Stripes::ALL;
        }
        self.keys()
            .map(|key| keyspace.hash(key))
            .fold(stripes, Stripes::with)
    }

    /// The keys that it names.
    pub fn keys(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let args = self.args;
        let positions = self.entry.map(|entry| entry.key_positions(args));
        positions.into_iter().flatten().map(move |at| args[at])
    }
}

struct Span {
    entry: Option<&'static Entry>,
    raw: Range<usize>,
    args: Range<usize>,
}

/// Requests that outlive the input: a transaction's queue, or a blocked command.
#[derive(Default)]
pub(crate) struct RequestList {
    encoded: Reply,
    args: Vec<Range<usize>>,
    spans: Vec<Span>,
}

/// One request of a [`RequestList`].
pub(crate) struct Kept<'a> {
    entry: Option<&'static Entry>,
    args: SmallVec<[&'a [u8]; 8]>,
    raw: &'a [u8],
}

impl Kept<'_> {
    pub fn request(&self) -> Incoming<'_> {
        Incoming {
            entry: self.entry,
            args: &self.args,
            raw: self.raw,
            first_hash: None,
        }
    }
}

impl RequestList {
    pub fn push(&mut self, entry: Option<&'static Entry>, args: &[impl AsRef<[u8]>]) {
        let (raw_start, args_start) = (self.encoded.len(), self.args.len());
        self.encoded.array(args.len());
        for arg in args.iter().map(AsRef::as_ref) {
            self.encoded.bulk(arg);
            let end = self.encoded.len() - b"\r\n".len();
            self.args.push(end - arg.len()..end);
        }
        self.spans.push(Span {
            entry,
            raw: raw_start..self.encoded.len(),
            args: args_start..self.args.len(),
        });
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// All the requests as RESP arrays, one after the other.
    pub fn raw(&self) -> &[u8] {
        self.encoded.as_bytes()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.raw().len() + size_of_val(&self.args[..]) + size_of_val(&self.spans[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = Kept<'_>> {
        let bytes = self.raw();
        self.spans.iter().map(move |span| Kept {
            entry: span.entry,
            args: self.args[span.args.clone()]
                .iter()
                .map(|arg| &bytes[arg.clone()])
                .collect(),
            raw: &bytes[span.raw.clone()],
        })
    }
}
