//! What an init system expects: `daemonize`, `pidfile` and `supervised`.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use holdover_engine::settings::{Settings, Supervisor};
use sd_notify::NotifyState;

/// Tells whoever started the process how it fares.
pub struct Service {
    /// To the foreground process, which waits for one byte.
    starter: Option<PipeWriter>,
    is_supervised: bool,
    written_pidfile: Option<PathBuf>,
}

impl Service {
    /// Under `daemonize` this returns in a new process, so no thread may have been started.
    pub fn begin(settings: &Settings) -> Result<Self> {
        let is_supervised =
            settings.supervised != Supervisor::None && std::env::var_os("NOTIFY_SOCKET").is_some();
        if settings.supervised == Supervisor::Systemd && !is_supervised {
            tracing::warn!("'supervised systemd' has no effect, since NOTIFY_SOCKET is not set");
        }
        let starter = (settings.daemonize && !is_supervised).then(detach);
        Ok(Self {
            starter: starter.transpose().context("cannot daemonize")?,
            is_supervised,
            written_pidfile: None,
        })
    }

    /// Only now is the pid file written, so that a start that fails leaves another's alone.
    pub fn announce_ready(&mut self, settings: &Settings) -> Result<()> {
        if let Some(path) = &settings.pidfile {
            match fs::write(path, format!("{}\n", std::process::id())) {
                Ok(()) => self.written_pidfile = Some(path.clone()),
                Err(error) => tracing::warn!("cannot write {}: {error}", path.display()),
            }
        }
        self.notify(NotifyState::Ready);
        if let Some(mut starter) = self.starter.take() {
            close_standard_streams().context("cannot daemonize")?;
            // It may have been interrupted, which is no reason to stop.
            let _ = starter.write_all(&[0]);
        }
        Ok(())
    }

    pub fn announce_stopping(&self) {
        self.notify(NotifyState::Stopping);
    }

    fn notify(&self, state: NotifyState) {
        if self.is_supervised
            && let Err(error) = sd_notify::notify(&[state])
        {
            tracing::warn!("cannot notify systemd: {error}");
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.written_pidfile.take().map(fs::remove_file) {
            tracing::warn!("cannot remove the pid file: {error}");
        }
        // The foreground process must outlast the message that says why the start failed.
        std::mem::forget(self.starter.take());
    }
}

/// Goes on in a child. The parent exits once that serves or has ended, with a status to match.
fn detach() -> io::Result<PipeWriter> {
    let (mut news, starter) = io::pipe()?;
    // SAFETY: the process has one thread, so the child inherits no lock that is held.
    if checked(unsafe { libc::fork() })? != 0 {
        drop(starter);
        std::process::exit(news.read_exact(&mut [0]).is_err().into());
    }
    // SAFETY: it takes no arguments, and touches no memory.
    checked(unsafe { libc::setsid() })?;
    Ok(starter)
}

fn close_standard_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for stream in 0..3 {
        // SAFETY: both descriptors are open, and the standard ones stay so.
        checked(unsafe { libc::dup2(null.as_raw_fd(), stream) })?;
    }
    Ok(())
}

fn checked(outcome: libc::c_int) -> io::Result<libc::c_int> {
    match outcome {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(outcome),
    }
}
