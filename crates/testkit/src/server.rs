//! What Redis, Valkey and holdover have in common as processes under test.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use tempfile::TempDir;

use crate::wait::poll;
use crate::{Client, Port, Process};

/// A RESP server with a port and a folder of its own, both kept across restarts.
///
/// The end of its log is printed when a test fails.
pub struct Server {
    // First, so that it is killed before its port and folder go.
    process: Option<Process>,
    program: PathBuf,
    args: Vec<String>,
    port: Port,
    home: TempDir,
}

impl Server {
    /// Prepares to run `program`, with the arguments that `args` makes from the port and the data
    /// folder.
    pub fn new(program: impl AsRef<Path>, args: impl FnOnce(&str, &str) -> Vec<String>) -> Self {
        let mut server = Self {
            process: None,
            program: program.as_ref().to_owned(),
            args: Vec::new(),
            port: Port::reserve(),
            home: TempDir::with_prefix("holdover-").expect("a temporary folder"),
        };
        let folder = server.folder();
        fs::create_dir(&folder).expect("a data folder");
        server.args = args(&server.port().to_string(), &folder.to_string_lossy());
        server
    }

    /// Its TCP port.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `redis://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Its data folder.
    pub fn folder(&self) -> PathBuf {
        self.home.path().join("data")
    }

    /// A new connection, logged in if the server was started with `--requirepass`.
    #[track_caller]
    pub fn client(&self) -> Client {
        let mut client = Client::connect(self.port());
        if let Some(pair) = self
            .args
            .windows(2)
            .rfind(|pair| pair[0] == "--requirepass")
        {
            assert_eq!(client.call(&["AUTH", &pair[1]]), "OK");
        }
        client
    }

    /// One field of `INFO`.
    #[track_caller]
    pub fn info(&self, field: &str) -> String {
        self.client().info(field)
    }

    /// Its standard output and error, from all of its runs.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    fn log_path(&self) -> PathBuf {
        self.home.path().join("log")
    }

    /// The process id of its latest run.
    pub fn id(&self) -> u32 {
        self.process.as_ref().expect("the server was started").id()
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the server was started")
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        self.process().kill();
    }

    /// Ends it with SIGTERM.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.process().terminate()
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process().wait()
    }

    /// Stops it with SIGSTOP: connections stay open, and nothing is answered.
    #[track_caller]
    pub fn freeze(&mut self) {
        self.process().freeze();
    }

    /// Lets a frozen server run again.
    #[track_caller]
    pub fn thaw(&mut self) {
        self.process().thaw();
    }

    /// Kills it if it runs, starts it as it was first started, and waits until it serves.
    #[track_caller]
    pub fn restart(&mut self) {
        self.restart_with(&[]);
    }

    /// [`restart`](Self::restart), with more arguments for this run.
    #[track_caller]
    pub fn restart_with(&mut self, extra: &[&str]) {
        self.launch(extra);
        self.wait_until_ready();
    }

    /// [`restart_with`](Self::restart_with), without the wait: for a server that is meant to load
    /// slowly or to refuse to start.
    pub fn launch(&mut self, extra: &[&str]) {
        self.process = None;
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.log_path());
        let log = log.expect("a log file");
        let mut command = Command::new(&self.program);
        command
            .args(&self.args)
            .args(extra)
            .current_dir(self.home.path());
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("a log file"))
            .stderr(log);
        self.process = Some(Process::spawn(command));
    }

    /// Changes the value that follows `flag`, for all later runs.
    #[track_caller]
    pub fn replace_argument(&mut self, flag: &str, value: &str) {
        let position = self.args.iter().rposition(|arg| arg == flag);
        self.args[position.expect("the flag was given") + 1] = value.to_owned();
    }

    /// Waits until it answers, and has loaded its data.
    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        let outcome = poll(|| match self.process().exit_status() {
            Some(status) => Some(Err(status)),
            None => self.is_ready().then_some(Ok(())),
        });
        let program = self.program.display();
        match outcome {
            Some(Ok(())) => {}
            Some(Err(status)) => panic!("{program} ended at start-up with {status}"),
            None => panic!("{program} does not answer"),
        }
    }

    /// Whether it answers now, and has loaded its data.
    pub fn is_ready(&self) -> bool {
        let pong = Client::try_connect(self.port()).and_then(|mut c| c.try_call(&["PING"]));
        pong.is_ok_and(|reply| !reply.is_error("LOADING"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(30)..].join("\n");
            eprintln!(
                "--- {} on port {}\n{tail}",
                self.program.display(),
                self.port()
            );
        }
    }
}

/// The arguments for a server that takes Redis's flags: `args`, whose first may name a settings
/// file, then each of the `defaults` whose flag is not among them.
pub(crate) fn with_defaults(args: &[&str], defaults: &[[&str; 2]]) -> Vec<String> {
    let missing = defaults.iter().filter(|[flag, _]| !args.contains(flag));
    args.iter()
        .chain(missing.flatten())
        .map(|arg| arg.to_string())
        .collect()
}

/// Lets a wrapper be used as the [`Server`] in its field.
macro_rules! deref_to_server {
    ($wrapper:ty) => {
        impl std::ops::Deref for $wrapper {
            type Target = $crate::Server;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl From<$wrapper> for $crate::Server {
            fn from(wrapper: $wrapper) -> Self {
                wrapper.0
            }
        }

        impl std::ops::DerefMut for $wrapper {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }
    };
}
pub(crate) use deref_to_server;
