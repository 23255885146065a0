//! Child processes that cannot outlive the test.
#![allow(unsafe_code)]

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{Sender, channel};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::wait::eventually_some;

type Order = (Command, Sender<io::Result<Child>>);

/// Linux signals a child when the *thread* that forked it ends, so one lasting thread forks all.
static SPAWNER: LazyLock<Sender<Order>> = LazyLock::new(|| {
    let (orders, inbox) = channel::<Order>();
    std::thread::spawn(move || {
        for (mut command, answer) in inbox {
            let _no_forks = hold_forks();
            answer.send(command.spawn()).expect("the caller waits");
        }
    });
    orders
});

/// Holds back spawning. Until its `exec`, a child keeps open any socket that we have just closed.
pub(crate) fn hold_forks() -> MutexGuard<'static, ()> {
    static FORKS: Mutex<()> = Mutex::new(());
    FORKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child that is killed when this is dropped and, on Linux, when the test itself is killed.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    /// Starts `command`.
    pub fn spawn(command: Command) -> Self {
        let program = command.get_program().to_owned();
        #[cfg(target_os = "linux")]
        let command = dying_with_parent(command);
        let (answer, child) = channel();
        SPAWNER.send((command, answer)).expect("the spawner lasts");
        match child.recv().expect("the spawner answers") {
            Ok(child) => Self(child),
            Err(error) => panic!("cannot run {}: {error}", program.display()),
        }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// The child itself, for its pipes.
    pub fn child(&mut self) -> &mut Child {
        &mut self.0
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().expect("a child can be waited for")
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually_some("the process to exit", || self.exit_status())
    }

    /// Sends SIGKILL, and returns once it is gone.
    pub fn kill(&mut self) {
        self.0.kill().expect("a child can be killed");
        self.0.wait().expect("a child can be waited for");
    }

    /// Sends SIGTERM, and waits for it to end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(libc::SIGTERM);
        self.wait()
    }

    /// Sends SIGSTOP, and returns once it has stopped.
    #[track_caller]
    pub fn freeze(&mut self) {
        self.signal(libc::SIGSTOP);
        // SAFETY: all zeros is a valid `siginfo_t`, which `waitid` only writes to. WNOWAIT leaves
        // the child for `Child` to reap.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let changes = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT;
            libc::waitid(libc::P_PID, self.id(), &mut info, changes);
        }
    }

    /// Sends SIGCONT.
    #[track_caller]
    pub fn thaw(&mut self) {
        self.signal(libc::SIGCONT);
    }

    #[track_caller]
    fn signal(&mut self, signal: libc::c_int) {
        assert_eq!(self.exit_status(), None, "the process has already ended");
        // SAFETY: `kill` takes no pointers, and the id is still our child's, since it is unreaped.
        unsafe { libc::kill(self.id() as libc::pid_t, signal) };
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(target_os = "linux")]
fn dying_with_parent(mut command: Command) -> Command {
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure makes one system call, which is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(
            || match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            },
        );
    }
    command
}
