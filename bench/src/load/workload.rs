//! What to send, and what must come back.

use std::ops::Range;

use holdover_resp::encode_command;

/// The width of a number in a request or reply.
const DIGITS: usize = 8;

/// Bytes with holes for the numbers of a key (`#`) and of an item in it (`@`).
#[derive(Clone)]
pub struct Template {
    bytes: Vec<u8>,
    /// The offset of each hole, and which of the two numbers goes there.
    holes: Vec<(usize, usize)>,
}

impl Template {
    fn new(bytes: Vec<u8>) -> Self {
        let mut holes = Vec::new();
        let mut offset = 0;
        while offset < bytes.len() {
            match b"#@".iter().position(|&mark| mark == bytes[offset]) {
                Some(number) => {
                    holes.push((offset, number));
                    offset += DIGITS;
                }
                None => offset += 1,
            }
        }
        Self { bytes, holes }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Appends the bytes, with the holes filled.
    pub fn write(&self, out: &mut Vec<u8>, numbers: &Numbers) {
        let start = out.len();
        out.extend_from_slice(&self.bytes);
        for &(offset, number) in &self.holes {
            out[start + offset..][..DIGITS].copy_from_slice(&numbers.0[number]);
        }
    }
}

/// The digits of a key's number and of an item's.
pub struct Numbers([[u8; DIGITS]; 2]);

/// Gives each hole its full width.
fn widen(text: &str) -> String {
    text.replace('#', &"#".repeat(DIGITS))
        .replace('@', &"@".repeat(DIGITS))
}

/// Text that is `length` bytes long once its leading hole, `#` or `@`, is filled.
pub fn value(hole: char, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(length as u64);
    std::iter::once(hole)
        .chain((DIGITS..length).map(|_| random.alphabetic()))
        .collect()
}

/// The bulk reply that holds `text`.
pub fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", widen(text).len())
}

/// One request, and how its reply must start.
#[derive(Clone)]
pub struct Step {
    pub request: Template,
    pub reply: Template,
}

impl Step {
    /// `request` is split at spaces.
    pub fn new(request: &str, reply: &str) -> Self {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, &widen(request).split(' ').collect::<Vec<_>>());
        Self {
            request: Template::new(bytes),
            reply: Template::new(widen(reply).into()),
        }
    }
}

/// Steps that are sent together, again and again, for one key and item after another.
#[derive(Clone)]
pub struct Workload {
    pub steps: Vec<Step>,
    pub keys: Range<u32>,
    pub items_a_key: u32,
    /// How many connections it is measured with.
    pub connections: usize,
}

impl Workload {
    /// One step, for keys that have no items.
    pub fn simple(request: &str, reply: &str, keys: Range<u32>) -> Self {
        Self {
            steps: vec![Step::new(request, reply)],
            keys,
            items_a_key: 1,
            connections: super::CONNECTIONS,
        }
    }

    /// The same steps for other keys.
    pub fn over(&self, keys: Range<u32>) -> Self {
        Self {
            keys,
            ..self.clone()
        }
    }

    /// How many pairs of key and item there are.
    pub fn len(&self) -> u32 {
        self.keys.len() as u32 * self.items_a_key
    }

    /// The pair at `index`.
    pub fn numbers(&self, index: u32) -> Numbers {
        let pair = [
            self.keys.start + index / self.items_a_key,
            index % self.items_a_key,
        ];
        Numbers(pair.map(|mut number| {
            let mut digits = [0; DIGITS];
            for digit in digits.iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
            digits
        }))
    }
}
