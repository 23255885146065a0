//! How each kind of value is spelled, both ways.

use std::{marker::PhantomData, path::PathBuf, str::FromStr, time::Duration};

use super::{
    ClientCertificates, EventFilter, Fsync, IoDriver, LogFormat, LogLevel, OutputLimit,
    OutputLimits, Policy, Supervisor,
};

type Parsed<T> = Result<T, String>;

/// A spelling of a field of type `T` as any number of words.
pub(super) trait Spelling<T> {
    const HINT: &'static str;
    fn assign(field: &mut T, words: &[&[u8]]) -> Parsed<()>;
    fn show(field: &T) -> String;
}

/// A spelling that takes exactly one word of text.
pub(super) trait Word<T> {
    const HINT: &'static str;
    fn parse(word: &str) -> Parsed<T>;
    fn print(value: &T) -> String;
}

/// The spelling of a field by one `W`.
pub(super) struct One<W>(PhantomData<W>);

impl<T, W: Word<T>> Spelling<T> for One<W> {
    const HINT: &'static str = W::HINT;

    fn assign(field: &mut T, words: &[&[u8]]) -> Parsed<()> {
        let [word] = words else {
            return Err(format!("expected one value, found {}", words.len()));
        };
        *field = W::parse(text(word)?)?;
        Ok(())
    }

    fn show(field: &T) -> String {
        W::print(field)
    }
}

fn text(word: &[u8]) -> Parsed<&str> {
    str::from_utf8(word).map_err(|_| "the value is not UTF-8 text".into())
}

/// Splits further at spaces, since a flag, a variable and `CONFIG SET` give all words as one.
fn spaced<'a>(words: &[&'a [u8]]) -> Parsed<Vec<&'a str>> {
    let words = words.iter().map(|word| text(word));
    let words = words.collect::<Parsed<Vec<_>>>()?;
    Ok(words.into_iter().flat_map(str::split_whitespace).collect())
}

/// Reads a size as redis.conf does: `1k` is 1000 bytes and `1kb` is 1024.
pub fn parse_size(word: &str) -> Option<usize> {
    let digits = word.bytes().take_while(u8::is_ascii_digit).count();
    let (number, unit) = word.split_at(digits);
    let scale = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" => 1000,
        "kb" => 1 << 10,
        "m" => 1_000_000,
        "mb" => 1 << 20,
        "g" => 1_000_000_000,
        "gb" => 1 << 30,
        _ => return None,
    };
    number.parse::<usize>().ok()?.checked_mul(scale)
}

/// Declares a one-word spelling from its two directions.
macro_rules! word {
    ($name:ident: $type:ty, $hint:literal, $parse:expr, $print:expr) => {
        pub(super) struct $name;

        impl Word<$type> for $name {
            const HINT: &'static str = $hint;

            fn parse(word: &str) -> Parsed<$type> {
                let parse: fn(&str) -> Parsed<$type> = $parse;
                parse(word)
            }

            fn print(value: &$type) -> String {
                let print: fn(&$type) -> String = $print;
                print(value)
            }
        }
    };
}

/// Declares a spelling that is one of a few names.
macro_rules! choice {
    ($name:ident: $type:ty, $hint:literal, $($word:literal => $value:expr),+) => {
        word!($name: $type, $hint,
            |word| match word.to_ascii_lowercase().as_str() {
                $($word => Ok($value),)+
                _ => Err(one_of(&[$($word),+])),
            },
            |value| [$(($word, $value)),+].iter().filter(|(_, known)| known == value).map(|(word, _)| *word).collect()
        );
    };
}

fn one_of(words: &[&str]) -> String {
    format!(
        "argument(s) must be one of the following: {}",
        words.join(", ")
    )
}

fn number<T: FromStr>(word: &str) -> Parsed<T> {
    word.parse()
        .map_err(|_| "argument couldn't be parsed into an integer".into())
}

fn size(word: &str) -> Parsed<usize> {
    parse_size(word).ok_or_else(|| "argument must be a memory value".into())
}

fn port(word: &str) -> Parsed<u16> {
    word.parse()
        .map_err(|_| "argument must be between 0 and 65535 inclusive".into())
}

word!(Count: usize, "N", number, ToString::to_string);
word!(Signed: i64, "N", number, ToString::to_string);
word!(Port: u16, "PORT", port, ToString::to_string);
word!(Size: usize, "SIZE", size, ToString::to_string);
word!(Text: String, "TEXT", |word| Ok(word.into()), Clone::clone);
word!(Path: PathBuf, "PATH", |word| Ok(word.into()), |path| path.display().to_string());
word!(Folder: Option<PathBuf>, "PATH",
    |word| if word.is_empty() { Err("the path is empty".into()) } else { Ok(Some(word.into())) },
    Optional::<Path>::print);
word!(FileName: String, "NAME",
    |word| match std::path::Path::new(word).file_name() {
        Some(name) if name == word => Ok(word.into()),
        _ => Err("expected a file name, not a path".into()),
    },
    Clone::clone);
word!(Milliseconds: Duration, "MS",
    |word| Ok(Duration::from_millis(number::<u32>(word)?.into())),
    |time| time.as_millis().to_string());
word!(Seconds: Duration, "SECONDS",
    |word| Ok(Duration::from_secs(number::<u32>(word)?.into())),
    |time| time.as_secs().to_string());
word!(Permissions: u32, "OCTAL",
    |word| u32::from_str_radix(word, 8).ok().filter(|bits| *bits <= 0o777)
        .ok_or_else(|| "expected octal permissions such as 700".into()),
    |bits| format!("{bits:o}"));
word!(Events: EventFilter, "LETTERS", |word| Ok(word.parse()?), ToString::to_string);
word!(PolicyName: Policy, "POLICY",
    |word| Policy::from_name(word).ok_or_else(|| one_of(&Policy::ALL.map(Policy::name))),
    |policy| policy.name().into());
word!(Url: String, "URL", |word| Ok(word.into()), |url| without_credentials(url));
word!(YesNo: bool, "yes|no",
    |word| match word.to_ascii_lowercase().as_str() {
        "yes" => Ok(true),
        "no" => Ok(false),
        _ => Err("argument must be 'yes' or 'no'".into()),
    },
    |on| if *on { "yes" } else { "no" }.into());
choice!(FsyncName: Fsync, "everysec|always|no",
    "everysec" => Fsync::EverySecond, "always" => Fsync::Always, "no" => Fsync::Never);
choice!(CertificateRule: ClientCertificates, "yes|no|optional",
    "no" => ClientCertificates::Ignored, "yes" => ClientCertificates::Required,
    "optional" => ClientCertificates::Optional);
choice!(LevelName: LogLevel, "LEVEL",
    "debug" => LogLevel::Debug, "verbose" => LogLevel::Verbose, "notice" => LogLevel::Notice,
    "warning" => LogLevel::Warning, "nothing" => LogLevel::Nothing);
choice!(DriverName: IoDriver, "auto|io_uring|poll",
    "auto" => IoDriver::Auto, "io_uring" => IoDriver::Uring, "poll" => IoDriver::Poll);
choice!(SupervisorName: Supervisor, "no|auto|systemd",
    "no" => Supervisor::None, "auto" => Supervisor::Auto, "systemd" => Supervisor::Systemd);
choice!(FormatName: LogFormat, "text|json", "text" => LogFormat::Text, "json" => LogFormat::Json);

/// Keeps the scheme and the address. A password may stand before an `@` or in the query.
fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return String::new();
    };
    let address = match (rest.find('?'), rest.rfind('@')) {
        (Some(query), Some(at)) if query < at => "",
        (query, at) => &rest[at.map_or(0, |at| at + 1)..query.unwrap_or(rest.len())],
    };
    format!("{scheme}://{address}")
}

/// A `W`, or the empty word for none.
pub(super) struct Optional<W>(PhantomData<W>);

impl<T, W: Word<T>> Word<Option<T>> for Optional<W> {
    const HINT: &'static str = W::HINT;

    fn parse(word: &str) -> Parsed<Option<T>> {
        (!word.is_empty()).then(|| W::parse(word)).transpose()
    }

    fn print(value: &Option<T>) -> String {
        value.as_ref().map(W::print).unwrap_or_default()
    }
}

/// A `W` whose default depends on other settings.
pub(super) struct Given<W>(PhantomData<W>);

impl<T, W: Word<T>> Word<Option<T>> for Given<W> {
    const HINT: &'static str = W::HINT;

    fn parse(word: &str) -> Parsed<Option<T>> {
        W::parse(word).map(Some)
    }

    fn print(value: &Option<T>) -> String {
        Optional::<W>::print(value)
    }
}

pub(super) struct Addresses;

impl Spelling<Vec<String>> for Addresses {
    const HINT: &'static str = "ADDRESS...";

    fn assign(field: &mut Vec<String>, words: &[&[u8]]) -> Parsed<()> {
        *field = spaced(words)?.into_iter().map(Into::into).collect();
        Ok(())
    }

    fn show(field: &Vec<String>) -> String {
        field.join(" ")
    }
}

choice!(DialectName: super::Dialect, "redis|valkey", "redis" => super::Dialect::Redis, "valkey" => super::Dialect::Valkey);

pub(super) struct SavePoints;

impl Spelling<Option<Vec<super::SavePoint>>> for SavePoints {
    const HINT: &'static str = "SECONDS WRITES ...";

    /// As in Redis, the lines of a file add up, and one word (`""`, or all that `CONFIG SET` gives) replaces.
    fn assign(field: &mut Option<Vec<super::SavePoint>>, words: &[&[u8]]) -> Parsed<()> {
        let numbers: Option<Vec<u32>> = spaced(words)?
            .iter()
            .map(|word| word.parse().ok())
            .collect();
        let Some((pairs, [])) = numbers.as_deref().map(<[u32]>::as_chunks) else {
            return Err("Invalid save parameters".into());
        };
        let points = field.get_or_insert_default();
        if words.len() <= 1 {
            points.clear();
        }
        points.extend(
            pairs
                .iter()
                .map(|&[seconds, writes]| super::SavePoint { seconds, writes }),
        );
        Ok(())
    }

    fn show(field: &Option<Vec<super::SavePoint>>) -> String {
        let pairs = field
            .iter()
            .flatten()
            .map(|point| format!("{} {}", point.seconds, point.writes));
        pairs.collect::<Vec<_>>().join(" ")
    }
}

pub(super) struct Globs;

impl Spelling<Vec<Vec<u8>>> for Globs {
    const HINT: &'static str = "GLOB";

    fn assign(field: &mut Vec<Vec<u8>>, words: &[&[u8]]) -> Parsed<()> {
        if words.is_empty() || words.iter().any(|glob| glob.is_empty()) {
            return Err("expected a key pattern such as 'session:*'".into());
        }
        field.extend(words.iter().map(|glob| glob.to_vec()));
        Ok(())
    }

    fn show(field: &Vec<Vec<u8>>) -> String {
        String::from_utf8_lossy(&field.join(&b' ')).into_owned()
    }
}

pub(super) struct Primary;

impl Spelling<Option<(String, u16)>> for Primary {
    const HINT: &'static str = "HOST PORT";

    fn assign(field: &mut Option<(String, u16)>, words: &[&[u8]]) -> Parsed<()> {
        *field = match spaced(words)?[..] {
            [no, one] if no.eq_ignore_ascii_case("no") && one.eq_ignore_ascii_case("one") => None,
            [host, word] => Some((host.into(), port(word)?)),
            _ => return Err("expected a host and a port, or 'no one'".into()),
        };
        Ok(())
    }

    fn show(field: &Option<(String, u16)>) -> String {
        let address = field.as_ref().map(|(host, port)| format!("{host} {port}"));
        address.unwrap_or_default()
    }
}

pub(super) struct BufferLimits;

impl Spelling<OutputLimits> for BufferLimits {
    const HINT: &'static str = "CLASS HARD SOFT SECONDS";

    fn assign(field: &mut OutputLimits, words: &[&[u8]]) -> Parsed<()> {
        let words = spaced(words)?;
        let (groups @ [_, ..], []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_str() {
                "normal" => &mut field.normal,
                "replica" | "slave" => &mut field.replica,
                "pubsub" => &mut field.pubsub,
                _ => {
                    return Err(
                        "Invalid client class specified in buffer limit configuration.".into(),
                    );
                }
            };
            *limit = OutputLimit {
                hard_bytes: size(hard)?,
                soft_bytes: size(soft)?,
                soft_seconds: number::<u32>(seconds)?.into(),
            };
        }
        Ok(())
    }

    fn show(field: &OutputLimits) -> String {
        [
            ("normal", field.normal),
            ("slave", field.replica),
            ("pubsub", field.pubsub),
        ]
        .map(|(class, limit)| {
            format!(
                "{class} {} {} {}",
                limit.hard_bytes, limit.soft_bytes, limit.soft_seconds
            )
        })
        .join(" ")
    }
}
