//! From input to requests: parse a batch, prefetch its keys, serve each, and time a few.

use std::{ops::ControlFlow, sync::Arc, time::Instant};

use holdover_keyspace::KeyHash;
use holdover_resp::Batch;
use smallvec::SmallVec;

use super::{Session, dispatch::Flow, requests::Incoming};
use crate::catalog::{Action, CATALOG, Entry};

/// One command in this many is sampled for the latency histogram. A prime, so that no rhythm in
/// the traffic is favoured.
pub(super) const SAMPLE_PERIOD: u32 = 127;

/// With the slow log set this high, it is not worth reading the clock around a quick command.
const QUICK_MICROS: i64 = 1000;

type Prepared = SmallVec<[(Option<&'static Entry>, Option<KeyHash>); Batch::CAPACITY]>;
type Hashes = SmallVec<[KeyHash; Batch::CAPACITY]>;

impl Session {
    /// Runs the whole requests in `input` and returns how many bytes they took. The driver keeps
    /// the rest, and offers it again with more bytes, after a wake, or after taking output.
    pub fn handle_input(&mut self, input: &[u8]) -> usize {
        self.refresh_settings();
        self.last_active = self.engine.clock.now();
        self.gate.begin_input();
        self.gate.is_open &= !self.engine.scripts.is_busy();
        let mut batch = Batch::new();
        let mut consumed = 0;
        let mut horizon = self.relay.freshness.begin_input(input.len());
        while consumed < input.len() && self.wants_input() && self.quota > 0 {
            let end = std::mem::replace(&mut horizon, input.len());
            match self
                .parser
                .parse(&input[consumed..end], self.is_authenticated, &mut batch)
            {
                Ok(0) if end < input.len() => {}
                Ok(0) => break,
                Ok(covered) => match self.serve_batch(&batch, consumed) {
                    ControlFlow::Continue(()) => {
                        consumed += covered;
                        self.quota = self.quota.saturating_sub(batch.len());
                    }
                    ControlFlow::Break(served) => {
                        consumed += served;
                        break;
                    }
                },
                Err(_) if self.relay.owes_answers() => {
                    self.stall();
                    break;
                }
                Err(error) => {
                    self.fail("", holdover_commands::Error::new(format!("ERR {error}")));
                    self.is_closing = true;
                    consumed = input.len();
                }
            }
        }
        if self.has_written {
            self.engine.persistence.relieve_journal();
        }
        self.tally.bytes_in += consumed as u64;
        self.relay.freshness.end_input(consumed);
        self.end_turn();
        consumed
    }

    /// Has it take about this many more requests, and then none until this is called again.
    #[inline]
    pub fn set_quota(&mut self, requests: usize) {
        self.quota = requests;
    }

    /// Whether it has taken all the requests that [`set_quota`](Self::set_quota) allowed.
    #[inline]
    pub fn has_spent_quota(&self) -> bool {
        self.quota == 0
    }

    /// How long the input that was left over will be once the argument that it ends in has arrived.
    pub fn awaited_len(&self, input: &[u8]) -> Option<usize> {
        self.parser.awaited_len(input)
    }

    /// Names the buffer that the input is in, until `None` is given. A string that nearly fills
    /// it is stored without being copied, and its key then shares the buffer.
    pub fn offer_input(&mut self, buffer: Option<Arc<Vec<u8>>>) {
        self.offered_input = buffer;
    }

    /// Breaks with the end of the last request served, if it could not serve them all.
    fn serve_batch(&mut self, batch: &Batch, start: usize) -> ControlFlow<usize> {
        let mut prepared = Prepared::new();
        let mut hashes = Hashes::new();
        self.prepare(batch, &mut prepared, &mut hashes);
        self.prefetch_pending(batch);
        let (mut served, mut used_keys) = (0, 0);
        for (request, &(entry, first_hash)) in batch.iter().zip(&prepared) {
            if first_hash.is_some() && hashes.len() > 1 {
                self.engine
                    .keyspace
                    .prefetch_ahead(self.db, &hashes, used_keys);
                used_keys += 1;
            }
            let incoming = Incoming {
                entry,
                args: request.args,
                raw: request.raw,
                first_hash,
            };
            self.relay.freshness.request_end = start + request.end;
            if !self.wants_input() || self.serve(&incoming) == Flow::NotNow {
                return ControlFlow::Break(served);
            }
            served = request.end;
        }
        ControlFlow::Continue(())
    }

    /// Looks up each command and hashes its first key.
    #[inline]
    fn prepare(&self, batch: &Batch, prepared: &mut Prepared, hashes: &mut Hashes) {
        let (catalog, keyspace) = (&*CATALOG, &self.engine.keyspace);
        for request in batch.iter() {
            let entry = catalog.get(request.args[0]);
            let key = request
                .args
                .get(1)
                .filter(|_| entry.is_some_and(|entry| entry.keys.is_first_only()));
            let hash = key.map(|key| keyspace.hash(key));
            if let Some(hash) = hash {
                hashes.push(hash);
            }
            prepared.push((entry, hash));
        }
    }

    /// Dispatches a request that passed the gate, timing it if it may be slow or is sampled.
    #[inline]
    pub(super) fn dispatch_timed(&mut self, request: &Incoming) -> Flow {
        let is_quick = matches!(
            request.entry,
            Some(Entry {
                handler: Action::Data { quick_arguments, .. },
                ..
            }) if request.args.len() <= usize::from(*quick_arguments)
        );
        let is_sampled = self.until_sample == 0;
        self.until_sample = if is_sampled {
            SAMPLE_PERIOD
        } else {
            self.until_sample
        } - 1;
        let slow_micros = self.settings.slowlog_log_slower_than;
        let may_be_slow = slow_micros >= 0 && (!is_quick || slow_micros < QUICK_MICROS);
        let start = (is_sampled || may_be_slow).then(Instant::now);
        let flow = self.dispatch(request);
        if let (Some(start), Flow::Done) = (start, flow) {
            self.note_time(request, start, is_sampled);
        }
        flow
    }

    #[inline(never)]
    fn note_time(&self, request: &Incoming, start: Instant, is_sampled: bool) {
        let (took, meters) = (start.elapsed(), &self.engine.meters);
        if is_sampled {
            meters.latency.lock().add(took);
        }
        if u128::try_from(self.settings.slowlog_log_slower_than)
            .is_ok_and(|micros| took.as_micros() >= micros)
        {
            meters.slowlog.add(
                &self.client,
                request.args,
                self.last_active,
                took,
                self.settings.slowlog_max_len,
            );
        }
    }
}
