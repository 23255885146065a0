//! The requests of one pipelined read.
#![allow(unsafe_code)]

use smallvec::SmallVec;

/// One parsed request.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The command's name and its arguments; never empty.
    pub args: &'a [&'a [u8]],
    /// The request as a well-formed RESP array, fit to be sent on. An inline request is encoded.
    pub raw: &'a [u8],
    /// Where the request ends in the input.
    pub end: usize,
}

struct Span<'a> {
    raw: &'a [u8],
    args_start: u32,
    args_end: u32,
    end: usize,
}

/// Up to [`Batch::CAPACITY`] requests that borrow from the input.
///
/// It lives on the stack and costs nothing to make, so a connection need not keep one.
pub struct Batch<'a> {
    /// May point into `encoded`, so no slice leaves this module for longer than a borrow of `self`.
    args: SmallVec<[&'a [u8]; Batch::INLINE_ARGS]>,
    spans: SmallVec<[Span<'a>; Batch::CAPACITY]>,
    encoded: Vec<Vec<u8>>,
}

impl Default for Batch<'_> {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl Batch<'_> {
    /// The most requests that one batch holds.
    pub const CAPACITY: usize = 64;
    const INLINE_ARGS: usize = 384;
}

impl<'a> Batch<'a> {
    /// An empty batch.
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            args: SmallVec::new(),
            spans: SmallVec::new(),
            encoded: Vec::new(),
        }
    }

    /// The number of requests.
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether the input held no whole request.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The request at `index`, if there is one.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Request<'_>> {
        self.spans.get(index).map(|span| span.request(&self.args))
    }

    /// The requests, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Request<'_>> + Clone {
        let args = &self.args[..];
        self.spans.iter().map(move |span| span.request(args))
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.args.clear();
        self.spans.clear();
        self.encoded.clear();
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.len() == Batch::CAPACITY
    }

    #[inline(always)]
    pub(crate) fn push_arg(&mut self, arg: &'a [u8]) {
        self.args.push(arg);
    }

    /// Makes a request of the last `count` arguments.
    #[inline(always)]
    pub(crate) fn push_request(&mut self, count: usize, raw: &'a [u8], end: usize) {
        let args_end = self.args.len() as u32;
        self.spans.push(Span {
            raw,
            args_start: args_end - count as u32,
            args_end,
            end,
        });
    }

    /// Adds an inline request, whose unquoted words are not in the input.
    pub(crate) fn push_words(&mut self, words: Vec<Vec<u8>>, end: usize) {
        let count = words.len();
        let mut raw = Vec::new();
        crate::encode_command(&mut raw, &words);
        for word in words {
            let arg = self.keep(word);
            self.push_arg(arg);
        }
        let raw = self.keep(raw);
        self.push_request(count, raw, end);
    }

    fn keep(&mut self, bytes: Vec<u8>) -> &'a [u8] {
        let (start, len) = (bytes.as_ptr(), bytes.len());
        self.encoded.push(bytes);
        // SAFETY: the heap buffer neither moves nor changes until `clear` or the batch's drop,
        // which also discard the slice, and callers see it only through a borrow of the batch.
        unsafe { std::slice::from_raw_parts(start, len) }
    }
}

impl Span<'_> {
    #[inline(always)]
    fn request<'b>(&'b self, args: &'b [&'b [u8]]) -> Request<'b> {
        let args = &args[self.args_start as usize..self.args_end as usize];
        Request {
            args,
            raw: self.raw,
            end: self.end,
        }
    }
}
