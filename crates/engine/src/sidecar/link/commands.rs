//! Which commands the upstream has, beyond those that holdover implements.

use holdover_resp::Frame;

use super::connection::Expect;
use crate::sidecar::mailbox::Inbox;
use crate::sidecar::state::Turn;

impl Turn<'_> {
    /// Takes a reply to `COMMAND LIST`. An error leaves the list as it was.
    pub(super) fn learn_commands(&mut self, shard: usize, names: &Frame) {
        if let Frame::Array(names) = names {
            let names = names.iter().filter_map(Frame::as_bytes);
            self.state.shards[shard].commands =
                names.map(|name| name.to_ascii_lowercase().into()).collect();
        }
    }

    /// Has the list brought up to date, if the upstream is there. An empty answer then says that it is.
    pub(in crate::sidecar) fn ask_for_commands(&mut self, inbox: &mut Inbox) {
        let shard = self.any_shard();
        if self.state.shards[shard].phase.is_up() {
            let expect = Expect::Commands(inbox.reserve(None));
            self.link(shard).send(&[b"COMMAND", b"LIST"], expect);
        }
    }

    /// Whether the upstream has listed its commands, and this one was not among them.
    pub(in crate::sidecar) fn lacks_command(&self, name: &[u8]) -> bool {
        self.state
            .shards
            .iter()
            .any(|shard| !shard.commands.is_empty())
            && !self.is_upstream_command(name)
    }

    pub(in crate::sidecar) fn is_upstream_command(&self, name: &[u8]) -> bool {
        let lower = name.to_ascii_lowercase();
        crate::session::unknown::needs_upstream(name).is_some()
            || self
                .state
                .shards
                .iter()
                .any(|shard| shard.commands.contains(&lower[..]))
    }
}
