//! How other threads, and sessions' wakers, reach an event loop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::task::Wake;

use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

use super::driver::Token;
use super::listener::Arrival;

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const HAS_MAIL: u8 = 2;

/// What was posted since the loop last looked.
#[derive(Default)]
pub struct Mail {
    pub woken: Vec<Token>,
    pub arrivals: Vec<Arrival>,
    pub must_stop: bool,
}

/// Only the first post to a sleeping loop makes a system call; the loop's own thread makes none.
pub struct Mailbox {
    mail: Mutex<Mail>,
    state: AtomicU8,
    bell: Socket,
}

impl Mailbox {
    /// Also gives the socket on which the loop hears the bell, like a client's under any driver.
    pub fn new() -> io::Result<(Arc<Self>, Socket)> {
        let (bell, ear) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let mailbox = Self {
            mail: Mutex::default(),
            state: AtomicU8::new(AWAKE),
            bell,
        };
        Ok((Arc::new(mailbox), ear))
    }

    /// Adds to the mail and makes sure that the loop looks at it.
    pub fn post(&self, add: impl FnOnce(&mut Mail)) {
        add(&mut self.mail.lock());
        if self.state.swap(HAS_MAIL, SeqCst) == ASLEEP {
            // A full socket is ringing already, and a closed one has nobody left to wake.
            _ = self.bell.send(&[0]);
        }
    }

    /// Runs `sleep`, which the bell interrupts. It is told whether mail is waiting already.
    pub fn while_asleep<T>(&self, sleep: impl FnOnce(bool) -> T) -> T {
        let has_mail = self
            .state
            .compare_exchange(AWAKE, ASLEEP, SeqCst, SeqCst)
            .is_err();
        let outcome = sleep(has_mail);
        _ = self.state.compare_exchange(ASLEEP, AWAKE, SeqCst, SeqCst);
        outcome
    }

    /// Trades the emptied `mail` for what was posted, if anything was.
    pub fn collect(&self, mail: &mut Mail) {
        if self.state.load(SeqCst) == HAS_MAIL {
            self.state.store(AWAKE, SeqCst);
            std::mem::swap(mail, &mut self.mail.lock());
        }
    }
}

/// One connection's waker. However often it fires, it is in the mail once.
pub struct Alarm {
    mailbox: Arc<Mailbox>,
    token: Token,
    is_posted: AtomicBool,
}

impl Alarm {
    pub fn new(mailbox: Arc<Mailbox>, token: Token) -> Arc<Self> {
        Arc::new(Self {
            mailbox,
            token,
            is_posted: AtomicBool::new(false),
        })
    }

    /// To be called before the session looks at why it was woken, so that no wake is lost.
    pub fn reset(&self) {
        self.is_posted.swap(false, SeqCst);
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_posted.swap(true, SeqCst) {
            self.mailbox.post(|mail| mail.woken.push(self.token));
        }
    }
}
