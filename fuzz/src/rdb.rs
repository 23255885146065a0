//! RDB files and `RESTORE` payloads. Inputs lack their checksum, which is added here.

use std::cell::Cell;
use std::io::{self, Read};

use crc_fast::CrcAlgorithm::Crc64Redis;
use holdover_commands::testing::Harness;
use holdover_keyspace::Stripes;
use holdover_rdb::Reader;

use crate::commands::{assert_restorable, run_checked};

const SAMPLES: [&[u8]; 5] = [
    include_bytes!("../../crates/rdb/tests/samples/redis-6.2.rdb"),
    include_bytes!("../../crates/rdb/tests/samples/redis-7.0.rdb"),
    include_bytes!("../../crates/rdb/tests/samples/redis-7.4.rdb"),
    include_bytes!("../../crates/rdb/tests/samples/redis-8.8.rdb"),
    include_bytes!("../../crates/rdb/tests/samples/valkey-9.1.rdb"),
];
const HEADER_BYTES: usize = 9;

/// Reads and changes a value of any type, to find one that was let in broken.
const USES: &[u8] =
    b"COPY k c\nLRANGE k 0 -1\nLINSERT k AFTER a b\nRPOP k 2\nSMEMBERS k\nSADD k 5 a
SPOP k 2\nHGETALL k\nHPTTL k FIELDS 1 a\nHSET k a 1\nHRANDFIELD k -3\nZRANGE k 0 -1 WITHSCORES
ZRANGEBYLEX k - +\nZINCRBY k 1 a\nZPOPMIN k 2\nXRANGE k - +\nXREVRANGE k + -\nXADD k * a b
XTRIM k MAXLEN 1\nXLEN k\nAPPEND k a";

fn with_checksum(input: &[u8]) -> Vec<u8> {
    [input, &crc_fast::checksum(Crc64Redis, input).to_le_bytes()].concat()
}

/// Whatever loads can be dumped and restored.
pub fn file(input: &[u8]) {
    let (file, mut harness) = (with_checksum(input), Harness::new());
    let loaded = Reader::new(&mut &file[..]).and_then(|mut reader| {
        reader.load_into(
            &mut harness.keyspace.lock(Stripes::ALL, 0),
            file.len() as u64,
        )
    });
    if loaded.is_ok() {
        assert_restorable(&mut harness);
    }
}

/// Whatever is restored can be used, and dumped and restored again.
pub fn payload(input: &[u8]) {
    let mut harness = Harness::new();
    if harness.run(&[&b"RESTORE"[..], b"k", b"0", &with_checksum(input)]) == b"+OK\r\n" {
        crate::lines_of_words(USES).for_each(|args| run_checked(&mut harness, &args));
        assert_restorable(&mut harness);
    }
}

/// Gives one byte at a time, so that what is left tells how far a reader has got.
struct Trickle<'a>(&'a Cell<&'static [u8]>);

impl Read for Trickle<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut rest = self.0.get();
        let count = rest.read(&mut out[..1])?;
        self.0.set(rest);
        Ok(count)
    }
}

/// A seed from each key of the samples, given the file's header, the key and its bytes in the file.
fn seed_each_key(seed: fn(&[u8], &[u8], &[u8]) -> Option<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for sample in SAMPLES {
        let (rest, mut start) = (Cell::new(sample), HEADER_BYTES);
        let mut source = Trickle(&rest);
        let visited = Reader::new(&mut source).unwrap().for_each(|entry| {
            let end = sample.len() - rest.get().len();
            seeds.extend(seed(
                &sample[..HEADER_BYTES],
                entry.key,
                &sample[start..end],
            ));
            start = end;
        });
        visited.unwrap();
    }
    seeds
}

pub fn file_seeds() -> Vec<Vec<u8>> {
    seed_each_key(|header, _, entry| Some([header, entry, b"\xff"].concat()))
}

pub fn payload_seeds() -> Vec<Vec<u8>> {
    seed_each_key(|header, key, entry| {
        let version: u16 = str::from_utf8(&header[6..]).ok()?.parse().ok()?;
        let name = [&[key.len() as u8], key].concat();
        let at = entry.windows(name.len()).position(|bytes| bytes == name)?;
        let (layout, value) = (entry[..at].last()?, &entry[at + name.len()..]);
        Some([&[*layout], value, &version.to_le_bytes()].concat())
    })
}
