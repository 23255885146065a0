//! The numbers of the format.

/// Redis and Valkey write hashes with field deadlines differently, and neither reads the other's.
/// For all other data the choice makes no difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// As Redis 7.4 and later.
    #[default]
    Redis,
    /// As Valkey 9 and later.
    Valkey,
}

impl Dialect {
    /// The dialect of a version, if that is one that can be read.
    pub(crate) fn of(version: u16) -> Option<Self> {
        match version {
            1..=version::NEWEST_REDIS => Some(Self::Redis),
            version::VALKEY => Some(Self::Valkey),
            _ => None,
        }
    }
}

pub(crate) const CRC: crc_fast::CrcAlgorithm = crc_fast::CrcAlgorithm::Crc64Redis;
pub(crate) const HEADER_BYTES: usize = 9;

pub(crate) fn header(version: u16) -> String {
    if version == version::VALKEY {
        format!("VALKEY{version:03}")
    } else {
        format!("REDIS{version:04}")
    }
}

pub(crate) mod version {
    pub const FIRST_WITH_CHECKSUM: u16 = 5;
    /// Redis 5: the oldest with streams, and the oldest that is written.
    pub const BASE: u16 = 9;
    /// Redis 7.0: streams remember what was deleted from them.
    pub const STREAM_HISTORY: u16 = 10;
    /// Redis 7.4.
    pub const FIELD_DEADLINES: u16 = 12;
    pub const NEWEST_REDIS: u16 = 14;
    pub const VALKEY: u16 = 80;
}

/// The byte before a key, which says how its value is laid out.
pub(crate) mod layout {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const ZSET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const ZSET: u8 = 5;
    pub const MODULE: u8 = 7;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_OF_ZIPLISTS: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const ZSET_LISTPACK: u8 = 17;
    pub const LIST_OF_LISTPACKS: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;
    /// In Valkey's files only. Redis gave the number to a layout that it never released.
    pub const VALKEY_TIMED_HASH: u8 = 22;
    pub const TIMED_HASH: u8 = 24;
    pub const TIMED_HASH_LISTPACK: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
}

/// The bytes that stand where a layout could, and announce something else.
pub(crate) mod opcode {
    /// A module's data about the next key in Redis; a slot migration in progress in Valkey.
    pub const KEY_META_OR_SLOT_IMPORT: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const MODULE_STATE: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const DATABASE_SIZES: u8 = 251;
    pub const DEADLINE_MILLIS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}

/// The name inside a module type's id: nine characters of six bits, above ten bits of version.
pub(crate) fn module_name(id: u64) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9)
        .map(|index| char::from(ALPHABET[(id >> (58 - 6 * index)) as usize & 63]))
        .collect()
}
