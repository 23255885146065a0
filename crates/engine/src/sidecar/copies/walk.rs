//! A pass over all that this node holds, in steps between which clients are served.

use holdover_keyspace::{DATABASES, Holding, Keyspace, OWN, Stripes};

/// The database and the cursor that it has come to.
#[derive(Clone, Copy, Default)]
pub(in crate::sidecar) struct Walk(usize, u64);

impl Walk {
    /// Looks at about `count` entries and visits the copies among them, each with its database.
    /// Returns the rest of the walk, if there is any.
    pub fn step(
        self,
        keyspace: &Keyspace,
        count: usize,
        mut visit: impl FnMut(usize, &[u8], Holding),
    ) -> Option<Self> {
        let Self(db, cursor) = self;
        let view = keyspace.lock(Stripes::ALL, db);
        let next = view.scan_holdings(cursor, count, |key, holding| {
            if holding.mark != OWN {
                visit(db, key, holding);
            }
        });
        if next != 0 {
            return Some(Self(db, next));
        }
        let in_use = view.databases_in_use();
        let next_db = (db + 1..DATABASES).find(|db| in_use & 1 << db != 0);
        next_db.map(|db| Self(db, 0))
    }
}
