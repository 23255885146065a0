//! The `#!lua flags=...` line that may start a script.

use crate::Error;

/// The flags that matter on a single server.
#[derive(Clone, Copy, Default)]
pub struct Shebang {
    pub no_writes: bool,
    pub allows_oom: bool,
}

impl Shebang {
    pub fn parse(body: &[u8]) -> Result<Option<Self>, Error> {
        if !body.starts_with(b"#!") {
            return Ok(None);
        }
        let invalid = |what: &str, word| Error::new(format!("ERR {what}: {}", Error::quote(word)));
        let end = body
            .iter()
            .position(|byte| *byte == b'\n')
            .ok_or(Error::new("ERR Invalid script shebang"))?;
        let words = holdover_resp::split_words(&body[..end])
            .map_err(|_| Error::new("ERR Invalid engine in script shebang"))?;
        if words[0] != b"#!lua" {
            return Err(invalid("Unexpected engine in script shebang", &words[0]));
        }
        let mut shebang = Self::default();
        for word in &words[1..] {
            let flags = word
                .strip_prefix(b"flags=")
                .ok_or_else(|| invalid("Unknown lua shebang option", word))?;
            for flag in flags
                .split(|byte| *byte == b',')
                .filter(|_| !flags.is_empty())
            {
                match flag {
                    b"no-writes" => shebang.no_writes = true,
                    b"allow-oom" => shebang.allows_oom = true,
                    // These concern clusters, and replicas that refuse stale reads; this is neither.
                    b"allow-stale" | b"no-cluster" | b"allow-cross-slot-keys" => {}
                    _ => return Err(invalid("Unexpected flag in script shebang", flag)),
                }
            }
        }
        Ok(Some(shebang))
    }
}
